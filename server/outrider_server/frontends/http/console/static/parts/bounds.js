// What binds a task besides its own limits: its ancestors' limits, and the budgets of its space and its labels.

import { h } from "../lib/dom.js";
import { AMOUNTS } from "../lib/format.js";
import { address } from "../lib/route.js";
import { labelText } from "../lib/typed.js";
import { meter, table, time } from "./common.js";

const BUDGET_COLUMNS = [
  "Budget of",
  ["Per", "wide-only"],
  ["Spent", "budget"],
  ["Left", "number left"],
  ["Starts again", "number wide-only"],
];

const leftOf = ({ limits, spent, held }, name) =>
  limits[name] === undefined ? Infinity : Math.max(limits[name] - spent[name] - (held[name] ?? 0), 0);

/** Such as "6,000 left under task t", if that is less than the task's own limit leaves it. */
export function tighterBound(status, ancestors, name) {
  const bounds = [
    ...ancestors.map((above) => [leftOf(above, name), `task ${above.id}`]),
    ...status.budgets.map(({ label, remaining }) => [
      Number(remaining?.[name] ?? Infinity),
      `the budget of ${label || "the space"}`,
    ]),
  ];
  const [left, owner] = bounds.reduce((least, bound) => (bound[0] < least[0] ? bound : least), [leftOf(status, name)]);
  return owner && `${AMOUNTS[name].format(left)} left under ${owner}`;
}

const labelLink = (name, value) =>
  h("a.name", { href: address(["tasks"], { label: labelText(name, value) }) }, `${name}=`, h("wbr"), value);

export function budgetTable(budgets) {
  const rows = budgets.flatMap(({ label, per, limits = {}, spent, remaining, ends_at }) =>
    Object.keys(limits).map((name) => {
      const format = (amount) => AMOUNTS[name].format(amount) + (name === "tokens" ? " tokens" : "");
      const cells = [
        label ? labelLink(...label.split(/=(.*)/s)) : h("b", "The whole space"),
        per,
        [
          format(spent[name]),
          h("span.muted.wide-only", ` of ${format(limits[name])}`),
          meter(spent[name], limits[name]),
        ],
        format(remaining[name]),
        time(ends_at),
      ];
      return [`${name} ${label}`, cells];
    }),
  );
  return table(BUDGET_COLUMNS, rows);
}
