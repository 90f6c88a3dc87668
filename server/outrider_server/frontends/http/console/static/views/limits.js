// Raising and lowering a task's limits, beside the budgets that also bind it.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { AMOUNTS, isFinished, sentence } from "../lib/format.js";
import { may } from "../lib/session.js";
import { act, outcome } from "../parts/actions.js";
import { amountInput, amountTitle, amountsIn } from "../parts/amounts.js";
import { budgetTable } from "../parts/bounds.js";
import { card, empty, field } from "../parts/common.js";

export function limits(page, status) {
  if (isFinished(status)) return card("Limits", null, empty("This task has ended, so its limits cannot change"));
  const above = status.budgets.length
    ? budgetTable(status.budgets)
    : empty("No budget of a label or the space binds it");
  const own = may("RaiseLimits") ? form(page, status) : empty("Only a supervisor’s token can change them");
  return h("div.columns.even", card("Limits", null, own), card("Budgets above it", null, above));
}

function form(page, status) {
  const input = (name) => {
    const limit = status.limits[name];
    const control = amountInput(name, limit, { placeholder: "none", required: limit !== undefined });
    return field(sentence(amountTitle(name)), control);
  };
  // Only what was edited is sent, so that another person's change to the rest stands.
  const set = async (inputs) => {
    const edited = inputs.filter((it) => it.value !== it.defaultValue);
    if (edited.length === 0) return "Nothing was changed.";
    const to = amountsIn(Object.fromEntries(edited.map((it) => [it.name, it.value])));
    await ask("RaiseLimits", { space: page.space, task: status.id, to });
    return "The limits are set.";
  };
  const onsubmit = (event) => {
    event.preventDefault();
    act(page, "limits", () => set([...event.target.querySelectorAll("input")]));
  };
  return h(
    "form.decision",
    { onsubmit },
    h("p.muted", "A limit can be raised or lowered, but not removed. It covers the task’s descendants too."),
    h("div.additions", Object.keys(AMOUNTS).map(input)),
    outcome(page, "limits"),
    h("button.primary", "Set the limits"),
  );
}
