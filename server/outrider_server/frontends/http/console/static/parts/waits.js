// The wait-for graph: an arrow runs from an agent that waits to whoever would have to act.

import { h } from "../lib/dom.js";
import { named } from "../lib/format.js";
import { graph } from "./graph.js";

const MOST_DRAWN = 40;

const awaited = ({ kind, target }) => (kind === "reply" ? "a reply" : `${kind} ${target}`);
const identity = (wait) => JSON.stringify([wait.task, wait.agent, wait.kind, wait.target]);

/** The task of whoever blocks a wait. In a cycle that is the agent of the `next` wait. */
function blockersTask(wait, next) {
  if (next?.agent === wait.blocked_by) return next.task;
  return wait.kind === "lock" ? (wait.blocked_by_task ?? wait.task) : wait.task;
}

/** Names an agent with its task if the waits involve more than one. */
function namer(waits) {
  const tasks = new Set(waits.flatMap((wait) => [wait.task, blockersTask(wait)]));
  return (agent, task) => named(agent, tasks.size > 1 && task);
}

export function cycleInWords(cycle) {
  const [name, last] = [namer(cycle), cycle.at(-1)];
  const agents = cycle.map((wait) => name(wait.agent, wait.task));
  return [...agents, name(last.blocked_by, blockersTask(last, cycle[0]))].join(" → ");
}

/** `cycle` is marked among the `waits`, and its first wait is the refused one. */
export function waitGraph(waits, cycle = [], shadow = false) {
  const marked = new Set(cycle.map(identity));
  const all = [...cycle, ...waits.filter((wait) => !marked.has(identity(wait)))];
  const name = namer(all);
  const nodes = new Map();
  const node = (id, label, tone) => (nodes.has(id) || nodes.set(id, { id, label, tone })) && id;
  const edges = all.slice(0, MOST_DRAWN).map((wait, index) => {
    const tone = index < cycle.length ? "cycle" : "";
    const isRefused = tone && index === 0;
    const agent = (who, task) => node(JSON.stringify([task, who]), name(who, task), tone);
    const from = agent(wait.agent, wait.task);
    const home = blockersTask(wait, tone ? cycle[(index + 1) % cycle.length] : null);
    const to =
      wait.kind === "task" && !wait.blocked_by ? node(wait.target, wait.target, "end") : agent(wait.blocked_by, home);
    const lines = [awaited(wait), isRefused && (shadow ? "would be refused" : "refused")];
    const blocker = wait.blocked_by && `, blocked by ${name(wait.blocked_by, home)}`;
    const title = `${name(wait.agent, wait.task)} waits for ${awaited(wait)}${blocker}`;
    return { from, to, lines, tone: isRefused ? "cycle refused" : tone, title };
  });
  return [
    graph(edges.map((edge) => edge.title).join("; "), [...nodes.values()], edges),
    all.length > MOST_DRAWN && h("p.note", `The first ${MOST_DRAWN} waits are drawn.`),
  ];
}
