// What a resume adds to a task's limits: how much it needs, how much is offered, and how much may be given.

import { h } from "../lib/dom.js";
import { AMOUNTS, words } from "../lib/format.js";
import { session } from "../lib/session.js";
import { amountInput, amountTitle, amountsIn, typedAmount } from "../parts/amounts.js";
import { field } from "../parts/common.js";

const REASONS = {
  tokens: "token limit",
  cost_micros: "cost limit",
  turns: "turn limit",
  tool_calls: "tool call limit",
  time: "time limit",
};

/** With less than `least` the task has no room at all, and with less than `enough` none for the call that was refused. */
function needOf(name, { cause, task, allowance }, status) {
  const [limit, spent] = [status.limits[name], status.spent[name]].map(Number);
  const isCause = cause.limit?.task === task && cause.limit.name === `max_${name}`;
  const isWatchedOnly = status.shadow || status.stops.some((it) => it.shadow && words(it.reason) === REASONS[name]);
  // A limit of 0 that has stopped nothing is a ban, and not one that has run out.
  const isSpent = !isWatchedOnly && spent >= limit && (isCause || spent > 0);
  const canDoWithout = !isCause && (name === "tool_calls" || (name === "turns" && status.workflow));
  const least = isSpent && !canDoWithout ? Math.floor(spent - limit) + 1 : 0;
  const enough = isCause ? Math.max(spent + cause.limit.requested - limit, least) : least;
  const most = session.arbiters ? Number(allowance?.[name] ?? 0) : Infinity;
  const wanted = isCause || isSpent ? Math.ceil(Math.max(Math.max(spent - limit, 0) + limit / 2, enough)) : 0;
  return { name, limit, least, enough, most, offer: Math.min(wanted, most) };
}

export const needsOf = (escalation, status) =>
  Object.keys(AMOUNTS)
    .filter((name) => name in status.limits)
    .map((name) => needOf(name, escalation, status));

const described = (name, amount) =>
  AMOUNTS[name].format(amount) + (name === "cost_micros" || name === "time" ? "" : ` ${amountTitle(name)}`);

export function beyondAllowance(needs) {
  const need = needs.find(({ least, most }) => least > most);
  return need && `It needs more ${amountTitle(need.name)} than your allowance of ${described(need.name, need.most)}.`;
}

export function additions(needs, fields) {
  const typed = Object.fromEntries(
    needs.map(({ name, offer }) => [name, fields[name] ?? typedAmount(name, offer || null)]),
  );
  const add = amountsIn(typed);
  const control = ({ name, limit, most }) => {
    const { format } = AMOUNTS[name];
    const id = `after-${name}`;
    const input = amountInput(name, null, { value: typed[name], placeholder: "0", "aria-describedby": id });
    const result =
      add[name] > 0 ? [`Limit ${format(limit)} → `, h("b", format(limit + add[name]))] : `Limit ${format(limit)}`;
    const allowed = most < Infinity && ` · you may add ${format(most)}`;
    return h("div", { key: name }, field(`Add ${amountTitle(name)}`, input), h("small.muted", { id }, result, allowed));
  };
  const objection = ({ name, least, enough, most }) => {
    const given = add[name] ?? 0;
    if (given > most) return `Your allowance is ${described(name, most)}, so add no more than that.`;
    if (given < least) return `It would be suspended again. Add at least ${described(name, Math.min(enough, most))}.`;
    if (given < enough && !fields.guidance?.trim())
      return `The refused call would be refused again. Add ${described(name, enough)}, or tell the agents to use less.`;
  };
  return {
    controls: h("div.additions", needs.map(control)),
    request: { add },
    obstacle: needs.map(objection).find(Boolean),
  };
}
