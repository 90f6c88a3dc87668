// What an escalation's page says when there is nothing for its reader to decide.

import { h, live } from "../lib/dom.js";
import { sentence, words } from "../lib/format.js";
import { address } from "../lib/route.js";
import { empty } from "../parts/common.js";
import { readTrace } from "../parts/timeline.js";
import { fate } from "./sending.js";

const OPENINGS = ["suspended", "approval"];
const ENDINGS = ["resolved", "chosen", "retried", "done", "cancelled"];
const MOST_ENTRIES = 200;

/** Who decided what, if the trace still has it. */
async function endingOf(space, task, id) {
  const kinds = [...OPENINGS, ...ENDINGS];
  const { entries } = await readTrace({ space, task, kinds, newest_first: true, page_size: MOST_ENTRIES });
  const opening = entries.findIndex((it) => OPENINGS.includes(it.kind) && String(it.details.escalation) === id);
  return entries[opening - 1]?.text;
}

async function explanation(space, status, id) {
  const link = (href, text) => h("a", { href }, text);
  const isWaiting = status.escalation !== "0";
  if (isWaiting && (!id || id === status.escalation))
    return empty(
      status.awaits_approval ? "Only a person can answer this approval" : "This escalation is with someone else",
    );
  const ending = (id && (await endingOf(space, status.id, id))) || (!isWaiting && status.note);
  const next = status.awaits_approval ? "The task now awaits another approval" : "The task has been suspended again";
  return empty(id ? "This has been decided" : "This task awaits no decision", [
    ending && h("span.ending", sentence(ending)),
    isWaiting
      ? link(address(["escalations", status.id, status.escalation]), next)
      : `The task is ${words(status.state)}. `,
    !isWaiting && status.stops.length > 0 && link(address(["task", status.id], { show: "stops" }), "See the evidence"),
  ]);
}

function unapplied(draft) {
  const { guidance } = draft.fields;
  const wasBegun = Object.keys(draft.fields).length > 0;
  return [
    fate(draft) ||
      (wasBegun && h("p.callout.bad", { role: "alert" }, "Your decision was not sent, so it was not applied.")),
    guidance && !draft.sent && h("div.card.padded", h("h2", "What you wrote"), h("p.said", guidance)),
  ];
}

export const closed = async (space, status, id, draft) => [
  live("unapplied", () => unapplied(draft)),
  h("div.card", await explanation(space, status, id)),
];
