// Who spent what in a task, by agent, model and child.

import { h } from "../lib/dom.js";
import { count, money, named, plural } from "../lib/format.js";
import { here } from "../lib/route.js";
import { card, markedCost, meter, table, taskLink } from "./common.js";

const MOST_ROWS = 8;
const ITSELF = "(this task itself)";

const sum = (lines, field) => lines.reduce((total, line) => total + BigInt(line[field]), 0n);

export function costs({ query }, task, lines) {
  if (lines.length === 0) return null;
  const childOf = (line) => line.task.slice(task.length + 1).split("/")[0];
  const by = (title, keyOf, nameOf) => shares(title, lines, keyOf, nameOf, query.open === title);
  return card(
    "Cost",
    null,
    by("Agent", (line) => line.agent, named),
    by(
      "Model",
      (line) => line.model,
      (model) => model || "(no model named)",
    ),
    lines.some(childOf) && by("Child", childOf, (child) => (child ? taskLink(`${task}/${child}`, child) : ITSELF)),
  );
}

/** Ranked and drawn by money if any was spent, and otherwise by tokens. */
function shares(title, lines, keyOf, nameOf, isOpen) {
  const measure = sum(lines, "cost_micros") > 0 ? "cost_micros" : "tokens";
  const whole = sum(lines, measure);
  const groups = [...Map.groupBy(lines, keyOf)]
    .map(([key, own]) => ({ key, own, cost: sum(own, "cost_micros"), tokens: sum(own, "tokens") }))
    .sort((a, b) => Number(b.cost - a.cost) || Number(b.tokens - a.tokens));
  const rest = isOpen || groups.length <= MOST_ROWS + 1 ? [] : groups.splice(MOST_ROWS);
  const row = (key, name, own) => [
    key,
    [
      [name, caveats(own)],
      meter(sum(own, measure), whole, "info"),
      count(sum(own, "tokens")),
      markedCost(sum(own, "cost_micros"), 0, sum(own, "unpriced_tokens")),
    ],
  ];
  const rows = groups.map(({ key, own }) => row(`one ${key}`, nameOf(key), own));
  const others = rest.flatMap(({ own }) => own);
  if (rest.length)
    rows.push(row("rest", h("a", { href: here({ open: title }) }, plural(rest.length, "other")), others));
  return h("div.shares", table([title, "Share", ["Tokens", "number"], ["Cost", "number"]], rows));
}

/** The parts of an amount that the provider did not count, or that went beyond what was held. */
function caveats(lines) {
  const part = (kind) => {
    const [micros, tokens] = [sum(lines, `${kind}_cost_micros`), sum(lines, `${kind}_tokens`)];
    return micros + tokens > 0 && h("small", `${micros ? money(micros) : plural(tokens, "token")} ${kind}`);
  };
  const unconfirmed = sum(lines, "unconfirmed_tokens");
  return [
    part("estimated"),
    part("overrun"),
    unconfirmed > 0 && h("small", `${plural(unconfirmed, "token")} unconfirmed`),
  ];
}
