// Calls that change something, and what came of them.

import { ask } from "../lib/api.js";
import { h, live } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

// It stays on the page after the sidecar is back, so it speaks of the past.
const UNANSWERED = "The sidecar did not answer that. Check what took effect before you try again.";

/** Does one piece of `work` at a time. The sentence that it gives, or its failure, is shown by `outcome(page, part)`. */
export async function act({ state, refresh }, part, work) {
  if (state.isActing) return;
  const report = (text, tone) => {
    state.outcome = { part, text, tone, hash };
    refresh();
  };
  const { hash } = location;
  state.isActing = true;
  report("Working…");
  try {
    report(await work(), "good");
  } catch (error) {
    report(error.isPassing ? UNANSWERED : `${sentence(error.message)}.`, "bad");
  }
  state.isActing = false;
}

/** For a call that may work through many tasks. */
export const askPatiently = (method, request) => ask(method, request, { isPatient: true });

export const outcome = ({ state }, part) => live("outcome", () => lastOutcome(state, part));

function lastOutcome(state, part) {
  const last = state.outcome;
  if (last?.part !== part || last.hash !== location.hash || !last.text) return null;
  return h("p.callout", { class: last.tone, role: last.tone && "alert" }, last.text);
}
