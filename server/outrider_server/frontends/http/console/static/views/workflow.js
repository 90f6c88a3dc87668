// A task's workflow as a graph, with the path that it took and the grounds for each branch.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, words } from "../lib/format.js";
import { KINDS, pathOf } from "../lib/path.js";
import { badge, card, time } from "../parts/common.js";
import { graph } from "../parts/graph.js";
import { rulesTried } from "../parts/grounds.js";
import { readTrace } from "../parts/timeline.js";

const MOST_ENTRIES = 2000;
const MOST_LISTED = 500;

export const stagesOf = (flow) => [
  ...new Set([flow.start, ...flow.rules.flatMap((rule) => [rule.stage, ...rule.next]), ...flow.terminal]),
];

export async function workflow({ space }, status) {
  const task = status.id;
  const [flow, trace] = await Promise.all([
    ask("GetWorkflow", { space, task }),
    readTrace({ space, task, kinds: KINDS, newest_first: true, page_size: MOST_ENTRIES }),
  ]);
  const entries = trace.entries.reverse();
  const listed = entries.filter(({ kind }) => kind !== "step_done");
  const item = ({ sequence, kind, at, text, details }) =>
    h(
      "li",
      { key: sequence },
      h(
        "div.line",
        kind !== "decision" && badge(words(kind), kind === "fallback" ? "warn" : "good"),
        h("b.what", text),
        h("span.aside", time(at)),
      ),
      details.tried && rulesTried(details.tried),
    );
  return h(
    "div.columns.even",
    card(
      status.workflow,
      h("span.aside", `version ${status.workflow_version} · at ${trace.stage}`),
      drawing(flow, trace.stage, status, pathOf(entries, trace.stage)),
    ),
    card(
      "Decisions",
      null,
      (trace.more || listed.length > MOST_LISTED) &&
        h("p.note", "Only the latest decisions are shown and drawn. The timeline has the earlier ones."),
      h("ol.decisions", listed.slice(-MOST_LISTED).map(item)),
    ),
  );
}

const stage = (name) => `stage ${name}`;

function drawing(flow, present, status, taken) {
  const stages = [...taken.map((move) => move.from), present];
  const visited = new Set(stages);
  const now = words(status.state) === "suspended" && !status.awaits_approval ? "current warn" : "current";
  const nodes = [...new Set([...stagesOf(flow), ...visited])].map((name) => ({
    id: stage(name),
    label: name,
    tone: [flow.terminal.includes(name) && "end", visited.has(name) && "taken", name === present && now]
      .filter(Boolean)
      .join(" "),
  }));
  const edges = [];
  const unexplained = new Set(taken.filter((move) => move.to !== null));
  for (const rule of flow.rules) {
    const chosen = taken.filter((move) => move.from === rule.stage && move.rule === rule.id);
    const isOpen = !rule.escalate && rule.next.length === 0;
    const named = isOpen ? [...new Set(chosen.map((move) => move.to).filter(Boolean))] : rule.next;
    for (const to of named) {
      const along = chosen.filter((move) => move.to === to);
      along.forEach((move) => unexplained.delete(move));
      edges.push(edge(rule, stage(rule.stage), stage(to), along, taken));
    }
    if (named.length === 0) {
      const id = JSON.stringify([rule.stage, rule.id]);
      nodes.push({
        id,
        label: isOpen ? "any stage" : "escalate",
        tone: `aside ${rule.escalate && chosen.length ? "taken" : ""}`,
      });
      edges.push(edge(rule, stage(rule.stage), id, rule.escalate ? chosen : [], taken));
    }
  }
  // What no rule explains is a person's doing, or else a rule of the version that the task followed before a retry.
  for (const { from, to, detour, rule } of unexplained)
    edges.push({ from: stage(from), to: stage(to), lines: [detour ?? rule], tone: "taken detour" });
  return graph(`Stages visited: ${stages.join(", ")}`, nodes, edges);
}

/** `ctx.payload['total']` is `total` on an arrow, where there is little room. */
const tersely = (expression) => expression.replace(/ctx\.payload\[['"](\w+)['"]\]/g, "$1").replaceAll("ctx.", "");

/** What a rule with no agents waits for. An approval's question stands on the arrow that means yes. */
function waitOf({ approval, next, delay_seconds: delay }, to) {
  if (approval) return to === stage(next[0]) ? `ask: ${approval}` : "if chosen";
  return delay > 0 && `wait ${duration(delay)}`;
}

/** Its label has what the rule's condition saw when it last led this way, or else when it was last tried. */
function edge(rule, from, to, along, taken) {
  const tries = (along.length ? along : taken.filter((move) => move.from === rule.stage)).flatMap(
    (move) => move.tried ?? [],
  );
  const seen = Object.entries(tries.findLast((tried) => tried.rule === rule.id)?.values ?? {}).map((pair) =>
    pair.join(" = "),
  );
  const unstaffed = waitOf(rule, to) || rule.id;
  const planned = rule.agents.join(" + ") || unstaffed;
  const doers = [...Map.groupBy(along, (move) => [...move.agents].sort().join(" + ") || unstaffed)].map(
    ([who, times]) => (times.length > 1 ? `${who} ×${times.length}` : who),
  );
  return {
    from,
    to,
    lines: [
      ...(doers.length ? doers : [planned]),
      rule.join > 0 &&
        `join: ${rule.join === 1 ? "the first" : `any ${rule.join}`}${rule.agents.length > 1 ? ` of ${rule.agents.length}` : ""}`,
      rule.condition && `if ${tersely(rule.condition)}`,
      ...seen.slice(0, 2).map(tersely),
    ],
    tone: along.length ? "taken" : "",
    title: [`Rule ${rule.id}: ${rule.condition || "always"}`, rule.approval, ...seen].filter(Boolean).join("\n"),
  };
}
