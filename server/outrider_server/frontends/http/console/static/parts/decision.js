// The form that resolves an escalation. The sidecar judges the decision, and its refusal is shown as it comes.

import { call } from "../lib/api.js";
import { h, submitting } from "../lib/dom.js";
import { AMOUNTS, sentence } from "../lib/format.js";
import { address, go } from "../lib/route.js";
import { amountInput, amountTitle, amountsIn } from "./amounts.js";
import { card, field } from "./common.js";

const ACTIONS = {
  resume: { verb: "Resume the task", effect: "It carries on from where it stopped.", carriesOn: true },
  reroute: { verb: "Reroute the task", effect: "It carries on somewhere else.", carriesOn: true },
  finish: { verb: "Finish the task", effect: "It ends as done. Unfinished descendants are cancelled." },
  cancel: { verb: "Cancel the task", effect: "It and its descendants end as cancelled." },
};
const FROM_RULES = ["REASON_RULE_ESCALATED", "REASON_NO_RULE_MATCHED", "REASON_CONDITION_FAILED"];
const RULES_AGAIN = "The stage’s rules are tried again, so change the payload below, or else reroute.";
// The limit that a cause names, and the amount that raises it.
const RAISED_BY = {
  max_tokens: "tokens",
  max_cost_micros: "cost_micros",
  max_turns: "turns",
  max_tool_calls: "tool_calls",
  max_time: "time",
};

export function decision(page, escalation, status, stages) {
  const { state, refresh } = page;
  const name = state.action ?? "resume";
  const action = ACTIONS[name];
  const choose = (event) => {
    Object.assign(state, { action: event.target.value, refusal: null });
    refresh();
  };
  const choice = (value) =>
    h(
      "label",
      h("input", { type: "radio", name: "action", value, checked: value === name, onchange: choose }),
      sentence(value),
    );
  const destination = stages
    ? field(
        "To stage",
        h(
          "select",
          { name: "to" },
          stages.map((stage) => h("option", { value: stage }, stage)),
        ),
      )
    : field("To agent", h("input", { name: "to", required: true, autocomplete: "off" }));
  const form = h(
    "form.decision",
    { key: escalation.id, onsubmit: submitting((fields) => resolve(page, escalation, fields)) },
    h("div.switch", { role: "radiogroup", "aria-label": "Action" }, Object.keys(ACTIONS).map(choice)),
    h("p.muted", name === "resume" && FROM_RULES.includes(escalation.cause.reason) ? RULES_AGAIN : action.effect),
    name === "reroute" && destination,
    field(action.carriesOn ? "Guidance for the agents" : "Reason", h("textarea", { name: "guidance", rows: 3 })),
    action.carriesOn && additions(escalation, status),
    stages &&
      name !== "cancel" &&
      field(
        "Merge into the payload (a JSON object)",
        h("textarea.code", { name: "payload", rows: 2, spellcheck: "false" }),
      ),
    state.refusal && h("p.callout.bad", { role: "alert" }, `${sentence(state.refusal)}.`),
    h("button", { class: name === "cancel" ? "danger" : "primary" }, action.verb),
  );
  return card("Decide", null, form);
}

/** A task that met a limit would meet it again at once, so half as much again is offered. */
function additions({ cause, task }, status) {
  const reached = cause.limit?.task === task && RAISED_BY[cause.limit.name];
  const offer =
    reached && Math.ceil(Math.max(cause.limit.value / 2, cause.limit.used + cause.limit.requested - cause.limit.value));
  const input = (name) =>
    field(`Add ${amountTitle(name)}`, amountInput(name, name === reached ? offer : null, { placeholder: "0" }));
  return h(
    "div.additions",
    Object.keys(AMOUNTS)
      .filter((name) => name in status.limits)
      .map(input),
  );
}

async function resolve({ space, agent, state, refresh }, { id, task }, fields) {
  if (state.isSending) return;
  const { action, guidance, to, payload } = fields;
  const request = {
    space,
    task,
    agent,
    escalation: id,
    action: `ACTION_${action.toUpperCase()}`,
    guidance,
    to,
    add: amountsIn(fields),
    payload_json: payload?.trim(),
  };
  state.isSending = true;
  state.refusal = await call("Resolve", request).then(
    (reply) => reply.refusal?.message,
    (error) => error.message,
  );
  state.isSending = false;
  if (state.refusal) refresh();
  else go(address(["task", task]));
}
