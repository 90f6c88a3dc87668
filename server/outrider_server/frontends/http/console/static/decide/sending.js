// Sending a decision until its fate is known. A repeat has the same `request_id`, so it gets the first reply if the
// first call took effect, and is refused if somebody else's did.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { address, current, go } from "../lib/route.js";
import { session } from "../lib/session.js";

const TOO_LATE =
  "No reply came to your decision, and it is too late to ask again. The task’s story shows if it applied.";
const inFlight = new WeakSet();

export function send(page, { id, task, arbiter }, draft, decision) {
  if (draft.sent) return;
  const request = {
    space: page.space,
    task,
    escalation: id,
    agent: session.arbiters ? arbiter : "",
    decided_by: draft.name.trim(),
    request_id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    ...decision,
  };
  draft.change({ sent: { request, at: Date.now() }, setback: "" });
  pursue(page, draft);
}

/** Each update of the escalation's page calls this, so a decision is sent again whenever the sidecar answers. */
export async function pursue(page, draft) {
  if (!draft.sent || inFlight.has(draft)) return;
  const { request, at } = draft.sent;
  if (Date.now() - at > session.retry_window * 1000) return draft.change({ sent: null, setback: TOO_LATE });
  let refusal;
  inFlight.add(draft);
  try {
    refusal = (await call("Resolve", request)).refusal?.message;
  } catch (error) {
    if (mayHaveArrived(error)) return draft.change({ sent: { request, at, isUnanswered: true } });
    refusal = error.message;
  } finally {
    inFlight.delete(draft);
  }
  if (refusal) {
    // A lost race is worded "… was not applied: what the other person did".
    const why = refusal.replace(
      /^escalation \d+ is over \(task .*?\), so this decision was not applied: /s,
      "It was already decided: ",
    );
    draft.change({ sent: null, setback: `Your decision was not applied. ${sentence(why).replace(/\.?$/, ".")}` });
    return page.refresh();
  }
  draft.discard();
  const { space, view, parts } = current();
  if (space === request.space && view === "escalations" && parts[0] === request.task)
    go(address(["task", request.task]));
}

/** After a 401 nothing is known of an earlier attempt, so it is asked about once the person has signed in again. */
const mayHaveArrived = (error) => error.isPassing || error.status === 401;

export function fate({ sent, setback }) {
  if (sent?.isUnanswered)
    return h(
      "p.callout.warn",
      { role: "alert" },
      "No reply has come, so your decision may have been applied. Asking again…",
    );
  if (sent) return h("p.callout", "Sending your decision…");
  return setback && h("p.callout.bad", { role: "alert" }, setback);
}
