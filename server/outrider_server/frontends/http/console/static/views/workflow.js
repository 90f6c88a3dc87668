// A task's workflow as a graph, with the path that it took and the grounds for each branch.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { badge, card, time } from "../parts/common.js";
import { graph } from "../parts/graph.js";
import { rulesTried } from "../parts/grounds.js";
import { readTrace } from "../parts/timeline.js";

const MOST_ENTRIES = 500;

export const stagesOf = (flow) => [
  ...new Set([flow.start, ...flow.rules.flatMap((rule) => [rule.stage, ...rule.next]), ...flow.terminal]),
];

export async function workflow({ space }, status) {
  const task = status.id;
  const [flow, trace] = await Promise.all([
    ask("GetWorkflow", { space, task }),
    readTrace({ space, task, kinds: ["decision", "resolved", "retried"], newest_first: true, page_size: MOST_ENTRIES }),
  ]);
  const entries = trace.entries.reverse();
  const item = ({ sequence, kind, at, text, details }) =>
    h(
      "li",
      { key: sequence },
      h("div.line", kind !== "decision" && badge(kind, "good"), h("b.what", text), h("span.aside", time(at))),
      details.tried && rulesTried(details.tried),
    );
  return h(
    "div.columns.even",
    card(
      status.workflow,
      h("span.aside", `version ${status.workflow_version} · at ${status.stage}`),
      drawing(flow, status, moves(entries, status)),
    ),
    card(
      "Decisions",
      null,
      trace.more && h("p.note", "Only the latest decisions are shown and drawn. The timeline has the earlier ones."),
      h("ol.decisions", entries.map(item)),
    ),
  );
}

/** Each decision, with the stage that the task was at next. A person's say may come between the two. */
function moves(entries, status) {
  const found = [];
  for (const { kind, details } of entries) {
    if (kind === "decision") found.push({ from: details.from_stage, rule: details.rule, tried: details.tried });
    else if (found.length) found.at(-1).intervention = kind;
  }
  return found.map((move, index) => {
    const to = found[index + 1]?.from ?? status.stage;
    const hasStayed = to === move.from && (index === found.length - 1 || move.intervention);
    return { ...move, to: hasStayed ? null : to };
  });
}

function drawing(flow, status, taken) {
  const visited = new Set([status.stage, ...taken.map((move) => move.from)]);
  const now = words(status.state) === "suspended" ? "current warn" : "current";
  const stage = (name) => `stage ${name}`;
  const nodes = [...new Set([...stagesOf(flow), ...visited])].map((name) => ({
    id: stage(name),
    label: name,
    tone: [flow.terminal.includes(name) && "end", visited.has(name) && "taken", name === status.stage && now]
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
  for (const { from, to, intervention } of unexplained) {
    edges.push({
      from: stage(from),
      to: stage(to),
      lines: [intervention === "retried" ? "retried" : "rerouted"],
      tone: "taken detour",
    });
  }
  return graph(`Stages visited: ${[...taken.map((move) => move.from), status.stage].join(", ")}`, nodes, edges);
}

/** `ctx.payload['total']` is `total` on an arrow, where there is little room. */
const tersely = (expression) => expression.replace(/ctx\.payload\[['"](\w+)['"]\]/g, "$1").replaceAll("ctx.", "");

/** Its label has what the rule's condition saw when it last led this way, or else when it was last tried. */
function edge(rule, from, to, along, taken) {
  const tries = (along.length ? along : taken.filter((move) => move.from === rule.stage)).flatMap((move) => move.tried);
  const seen = Object.entries(tries.findLast((tried) => tried.rule === rule.id)?.values ?? {}).map((pair) =>
    pair.join(" = "),
  );
  const what = rule.agents.join(" + ") || rule.id;
  return {
    from,
    to,
    lines: [
      along.length > 1 ? `${what} ×${along.length}` : what,
      rule.condition && `if ${tersely(rule.condition)}`,
      ...seen.slice(0, 2).map(tersely),
    ],
    tone: along.length ? "taken" : "",
    title: [`Rule ${rule.id}: ${rule.condition || "always"}`, ...seen].join("\n"),
  };
}
