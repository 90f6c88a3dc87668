// The wait-for graph: an arrow runs from an agent that waits to whoever would have to act.

import { h } from "../lib/dom.js";
import { named } from "../lib/format.js";
import { graph } from "./graph.js";

const MOST_DRAWN = 40;

const awaited = ({ kind, target }) => (kind === "reply" ? "a reply" : `${kind} ${target}`);
const identity = (wait) => JSON.stringify([wait.task, wait.agent, wait.kind, wait.target]);

const inWords = (wait) =>
  `${named(wait.agent)} waits for ${awaited(wait)}${wait.blocked_by && `, blocked by ${wait.blocked_by}`}`;

/** `cycle` is marked among the `waits`, and its first wait is the refused one. */
export function waitGraph(waits, cycle = [], shadow = false) {
  const marked = new Set(cycle.map(identity));
  const all = [...cycle, ...waits.filter((wait) => !marked.has(identity(wait)))];
  const nodes = new Map();
  const node = (id, label, tone) => (nodes.has(id) || nodes.set(id, { id, label, tone })) && id;
  const edges = all.slice(0, MOST_DRAWN).map((wait, index) => {
    const tone = index < cycle.length ? "cycle" : "";
    const isRefused = tone && index === 0;
    const agent = (name, task) => node(JSON.stringify([task, name]), named(name), tone);
    const from = agent(wait.agent, wait.task);
    // In a cycle, the blocker is the agent of the next wait, which may be in another task.
    const next = tone ? cycle[(index + 1) % cycle.length] : null;
    const home = next?.agent === wait.blocked_by ? next.task : wait.task;
    const to =
      wait.kind === "task" && !wait.blocked_by ? node(wait.target, wait.target, "end") : agent(wait.blocked_by, home);
    const lines = [awaited(wait), isRefused && (shadow ? "would be refused" : "refused")];
    return { from, to, lines, tone: isRefused ? "cycle refused" : tone, title: inWords(wait) };
  });
  return [
    graph(edges.map((edge) => edge.title).join("; "), [...nodes.values()], edges),
    all.length > MOST_DRAWN && h("p.note", `The first ${MOST_DRAWN} waits are drawn.`),
  ];
}
