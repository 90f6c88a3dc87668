// The form for a task that was stopped. It is a function of the draft alone, so it never waits for the sidecar.
//
// Each of its parts is {controls, request, obstacle}: what it shows, what it adds to the request, and why that would fail.

import { h, submitting } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { additions, beyondAllowance, needsOf } from "./additions.js";
import { failedBranches } from "./branches.js";
import { destination } from "./destination.js";
import { formCard, nameField, parsed, radios, textField } from "./fields.js";
import { send } from "./sending.js";

const ACTIONS = {
  resume: { title: "Resume", effect: "It carries on from where it stopped.", carriesOn: true, merges: true },
  reroute: { title: "Reroute", effect: "It carries on somewhere else.", carriesOn: true, merges: true },
  finish: { title: "Finish", effect: "It ends as done. Unfinished descendants are cancelled.", merges: true },
  cancel: { title: "Cancel", effect: "It and its descendants end as cancelled." },
  pass_on: { title: "Pass on", verb: "Pass it on", effect: "It stays suspended, for the next in the chain to decide." },
};
const FROM_RULES = ["REASON_RULE_ESCALATED", "REASON_NO_RULE_MATCHED", "REASON_CONDITION_FAILED"];
const RULES_AGAIN =
  "The stage’s rules are tried again, and would stop it again. Change the payload, or reroute it to another stage.";

/** `facts` has the `escalation`, the task's `status`, and its `stages` and last rules `tried`, or else its `agents`. */
export function failureForm(page, facts, draft) {
  const { escalation, status } = facts;
  const needs = needsOf(escalation, status);
  const deadEnd = escalation.resumes_left === 0 ? "It has no resumes left." : beyondAllowance(needs);
  // After the last link's arbiter, it is listed for a person.
  const canPassOn = escalation.has_next_link || Boolean(session.arbiters);
  const offered = Object.keys(ACTIONS).filter((it) =>
    ACTIONS[it].carriesOn ? !deadEnd : it !== "pass_on" || canPassOn,
  );
  // An action that is no longer offered is never replaced by another, which a press might then carry out unread.
  const name = [draft.fields.action ?? "resume"].find((it) => offered.includes(it));
  const action = ACTIONS[name];
  const parts = action ? partsOf(name, facts, needs, draft.fields) : [{ obstacle: "Choose what to do." }];
  const obstacle = parts.find((part) => part.obstacle)?.obstacle;
  const decide = () => {
    const decision = Object.assign({}, ...parts.map((part) => part.request));
    send(page, escalation, draft, { action: `ACTION_${name.toUpperCase()}`, ...decision });
  };
  const choices = offered.map((it) => [it, ACTIONS[it].title]);
  return formCard(
    "Decide",
    draft,
    submitting(() => obstacle || decide()),
    [
      deadEnd && h("p.callout", { key: "dead end" }, `${deadEnd} So it cannot be resumed or rerouted.`),
      radios("Action", "action", choices, name),
      action && h("p.muted", action.effect),
      parts.map((part) => part.controls),
      nameField(draft),
    ],
    [
      h("p.obstacle", { id: "obstacle", "aria-live": "polite" }, obstacle),
      h(
        "button",
        {
          class: name === "cancel" ? "danger" : "primary",
          "aria-disabled": obstacle && "true",
          "aria-describedby": "obstacle",
        },
        action ? (action.verb ?? `${action.title} the task`) : "Decide",
      ),
    ],
  );
}

function partsOf(name, facts, needs, fields) {
  const { carriesOn, merges } = ACTIONS[name];
  const { guidance } = fields;
  return [
    name === "reroute" && destination(facts, fields),
    name === "resume" && failedBranches(facts.escalation.failed_branches, fields),
    {
      controls: textField(carriesOn ? "Guidance for the agents" : "Reason", "guidance", guidance),
      request: { guidance },
    },
    carriesOn && additions(needs, fields),
    merges && facts.stages && payloadChange(fields.payload, meetsTheSameRules(name, facts, fields)),
  ].filter(Boolean);
}

/** Whether the rules that stopped it would be tried on the same values, unless the payload changes. */
function meetsTheSameRules(name, { escalation, tried = [] }, { to }) {
  const staysAtItsStage = name === "resume" || (name === "reroute" && to === escalation.stage);
  const changing = name === "resume" ? /\bbudget\b/ : /\b(budget|visits)\b/;
  const mayDiffer = tried.some((rule) => changing.test(rule.condition ?? ""));
  return staysAtItsStage && FROM_RULES.includes(escalation.cause.reason) && !mayDiffer;
}

function payloadChange(typed = "", isNeeded) {
  const change = parsed(typed.trim() || "{}");
  const isObject = typeof change === "object" && change !== null && !Array.isArray(change);
  return {
    controls: textField("Merge into the payload (a JSON object)", "payload", typed, { rows: 2, isCode: true }),
    request: { payload_json: typed.trim() },
    obstacle: isObject
      ? isNeeded && Object.keys(change).length === 0 && RULES_AGAIN
      : "The change to the payload is not a JSON object.",
  };
}
