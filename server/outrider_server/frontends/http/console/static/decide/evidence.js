// What a decision rests on: the evidence for a stop, or the question and payload of an approval.

import { h } from "../lib/dom.js";
import { count, duration, sentence, shortened, words } from "../lib/format.js";
import { indented } from "../lib/text.js";
import { badge, card, facts, time } from "../parts/common.js";
import { limitReached, pattern, quotes, rulesTried } from "../parts/grounds.js";
import { waitGraph } from "../parts/waits.js";

const URGENT_SECONDS = 120;
const LONGEST_PAYLOAD = 100_000;

export const holder = ({ arbiter }) => (arbiter ? `arbiter ${arbiter}` : "a person");

export function deadline({ expires_in: left }) {
  if (left === undefined) return h("span.muted", "none");
  return h("span", { class: left < URGENT_SECONDS && "urgent" }, `in ${duration(left)}`);
}

export const atTheDeadline = ({ expires_in: left, default_choice: choice }) =>
  left !== undefined && (choice || "none, so the task is cancelled");

const payloadListing = (json) => [
  h("h3", "Payload"),
  h(
    "pre.listing.payload",
    { tabindex: 0, role: "region", "aria-label": "Payload" },
    indented(shortened(json, LONGEST_PAYLOAD)).join("\n"),
  ),
];

export const question = ({ escalation, payload }) =>
  card(
    "Approval",
    null,
    h(
      "div.padded",
      h("p.cause", escalation.cause.message),
      facts([
        ["Stage", escalation.stage],
        ["Since", time(escalation.opened_at)],
        ["Deadline", deadline(escalation)],
        atTheDeadline(escalation) && ["Default", atTheDeadline(escalation)],
      ]),
      payloadListing(payload),
    ),
  );

export function evidence({ escalation, lastDecision, tried, payload }) {
  const { cause } = escalation;
  const seen = cause.evidence;
  return card(
    "Evidence",
    badge(words(cause.reason), "bad"),
    h(
      "div.padded",
      h("p.cause", cause.message),
      facts([
        ["Deadline", deadline(escalation)],
        ["With", holder(escalation)],
        ["Since", time(escalation.opened_at)],
        ["Resumes left", count(escalation.resumes_left)],
        escalation.stage && ["Stage", escalation.stage],
        seen?.agents.length > 0 && ["Agents", seen.agents.join(", ")],
      ]),
      cause.limit && limitReached(cause.limit),
      seen?.count > 0 && h("p.muted", sentence(pattern(seen))),
      seen?.excerpts.length > 0 && quotes(seen.excerpts),
      cause.cycle.length > 0 && waitGraph([], cause.cycle),
      tried && [h("h3", `Last decision: ${lastDecision}`), rulesTried(tried)],
      payload && payloadListing(payload),
    ),
  );
}
