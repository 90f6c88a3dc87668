// Fields for a task's limits. Money is typed in whole units, and travels in millionths.

import { h } from "../lib/dom.js";
import { AMOUNTS, currency } from "../lib/format.js";

const scaleOf = (name) => (name === "cost_micros" ? 1e6 : 1);

/** Such as "cost (USD)" or "tokens". */
export function amountTitle(name) {
  if (name === "time") return "seconds";
  return AMOUNTS[name].title.toLowerCase() + (name === "cost_micros" ? ` (${currency})` : "");
}

/** An amount as its field shows it. */
export const typedAmount = (name, amount) => (amount == null ? null : String(Number(amount) / scaleOf(name)));

export const amountInput = (name, amount, properties) =>
  h("input", {
    name,
    type: "number",
    value: typedAmount(name, amount),
    min: 0,
    max: Math.floor(Number.MAX_SAFE_INTEGER / scaleOf(name)),
    step: name === "cost_micros" || name === "time" ? "any" : 1,
    ...properties,
  });

/** The contract's `Amounts`, from those of a form's fields that are filled in. */
export const amountsIn = (fields) =>
  Object.fromEntries(
    Object.keys(AMOUNTS)
      .filter((name) => fields[name])
      .map((name) => [name, name === "time" ? Number(fields[name]) : Math.round(fields[name] * scaleOf(name))]),
  );
