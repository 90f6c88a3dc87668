// The path that a task took through its workflow. It is read from one reply, since the task may move between two.

// Besides a finished step, these end a rule's wait and say where it led.
const ONWARD = ["chosen", "delay_over", "joined"];
export const KINDS = ["decision", "step_done", "fallback", "resolved", "retried", ...ONWARD];

/**
 * `entries` are oldest first, and `stage` is where they leave the task. Gives each decision as a move
 * {from, to, rule, tried, agents}, where `to` is null if it led nowhere and `agents` are those who finished its steps.
 * A move that a person made is {from, to, detour}.
 */
export function pathOf(entries, stage) {
  const moves = [];
  let open = null;
  const arrive = (at, isDecidingAgain) => {
    if (!open) return;
    const { from, leadsTo, wasResolved } = open;
    // Older traces do not say where a reroute led, only that the escalation was resolved.
    if (at !== from && wasResolved && !leadsTo) moves.push({ from, to: at, detour: "rerouted" });
    else if (at !== from || (isDecidingAgain && leadsTo === from)) open.to = at;
    open = null;
  };
  for (const { kind, agent, details } of entries) {
    const { from_stage: from, to_stage: to } = details;
    if (kind === "decision") {
      arrive(from, true);
      const { rule, tried } = details;
      open = { from, to: null, rule, tried, agents: new Set(), leadsTo: details.agents.length === 0 && to };
      moves.push(open);
    } else if (kind === "step_done" && open) {
      open.leadsTo = to;
      for (const name of details.agents ?? [agent]) open.agents.add(name);
    } else if (ONWARD.includes(kind) && open) {
      open.leadsTo = to;
    } else if (kind === "retried" || (kind === "resolved" && to)) {
      arrive(from, false);
      if (to !== from) moves.push({ from, to, detour: kind === "retried" ? kind : "rerouted" });
    } else if (kind === "resolved" && open) {
      open.wasResolved = true;
    }
  }
  arrive(stage, false);
  return moves;
}
