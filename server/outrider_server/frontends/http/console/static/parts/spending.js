// A task's budget over time, and who spent it.

import { ask } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { AMOUNTS, brief, count, duration, markedMoney, moment, named, plural } from "../lib/format.js";
import { here } from "../lib/route.js";
import { card, empty, meter, switcher, table } from "./common.js";
import { readTrace } from "./timeline.js";

const CHARTED = ["tokens", "cost_micros", "turns", "tool_calls"];
const PLOT = { width: 400, height: 164, left: 46, right: 388, top: 12, bottom: 138 };
const MOST_ROWS = 8;

export async function spending({ space, query }, status) {
  const task = status.id;
  const [cost, raises] = await Promise.all([
    ask("GetCost", { space, task, with_history: true }),
    readTrace({ space, task, kinds: ["limits_raised"] }),
  ]);
  let { lines, more } = cost;
  while (more) {
    const next = await ask("GetCost", { space, task, offset: lines.length });
    [lines, more] = [lines.concat(next.lines), next.more];
  }
  const amount = CHARTED.includes(query.chart) ? query.chart : "tokens";
  const choices = CHARTED.map((name) => [AMOUNTS[name].title, here({ chart: name }), name === amount]);
  const hasSpent = cost.history.length > 0;
  return [
    card(
      "Budget",
      hasSpent && switcher("Amount to chart", choices),
      hasSpent ? burnDown(status, amount, cost.history, raises.entries) : empty("No spending to chart"),
    ),
    lines.length > 0 &&
      card(
        "Cost",
        null,
        shares("Agent", lines, (line) => named(line.agent)),
        shares("Model", lines, (line) => line.model || "(no model named)"),
      ),
  ];
}

/** What is left of the limit, or what is spent if there is none, as [time, value]. */
function series(status, amount, history, raises) {
  const spent = history.map((point) => ({ at: point.at, spent: Number(point.spent[amount]) }));
  if (status.limits[amount] === undefined)
    return [[status.opened_at, 0], ...spent.map((point) => [point.at, point.spent])];
  const added = raises.map((raise) => ({ at: raise.at, added: raise.details[amount] ?? 0 }));
  let limit = added.reduce((rest, raise) => rest - raise.added, Number(status.limits[amount]));
  let gone = 0;
  return [{ at: status.opened_at }, ...[...spent, ...added].sort((a, b) => a.at - b.at)].map((change) => {
    limit += change.added ?? 0;
    gone = change.spent ?? gone;
    return [change.at, Math.max(limit - gone, 0)];
  });
}

function burnDown(status, amount, history, raises) {
  const points = series(status, amount, history, raises);
  const { title, format } = AMOUNTS[amount];
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const top = Math.max(Number(status.limits[amount] ?? 0), ...points.map(([, value]) => value)) || 1;
  const x = (at) => (PLOT.left + ((at - start) / (end - start || 1)) * (PLOT.right - PLOT.left)).toFixed(1);
  const y = (value) => (PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top)).toFixed(1);
  const path = `M${x(start)},${y(points[0][1])} ${points.map(([at, value]) => `H${x(at)} V${y(value)}`).join(" ")}`;
  const last = points.at(-1)[1];
  const caption = `${format(last)} ${status.limits[amount] === undefined ? "spent, with no limit" : `left of ${format(status.limits[amount])}`}`;
  const rule = (value) => [
    svg("line.rule", { x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
    svg("text.value", { x: PLOT.left - 8, y: y(value) }, brief(amount === "cost_micros" ? value / 1e6 : value)),
  ];
  return h(
    "figure.chart",
    h("figcaption", caption),
    svg(
      "svg",
      { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `${title} over time: ${caption}` },
      [0, top / 2, top].map(rule),
      svg("path.area", { d: `${path} V${PLOT.bottom} H${PLOT.left} Z` }),
      svg("path.trend", { d: path }),
      points.map(([at, value]) =>
        svg("circle", { cx: x(at), cy: y(value), r: 4 }, svg("title", `${moment(at)}: ${format(value)}`)),
      ),
      svg("text.from", { x: PLOT.left, y: PLOT.height - 6 }, moment(start)),
      svg("text.until", { x: PLOT.right, y: PLOT.height - 6 }, `+${duration(Math.max(end - start, 0))}`),
    ),
  );
}

function shares(title, lines, nameOf) {
  const sum = (group, field) => group.reduce((total, line) => total + BigInt(line[field]), 0n);
  const groups = [...Map.groupBy(lines, nameOf)].sort(([, a], [, b]) => Number(sum(b, "tokens") - sum(a, "tokens")));
  const rest = groups.splice(MOST_ROWS);
  if (rest.length) groups.push([plural(rest.length, "other"), rest.flatMap(([, group]) => group)]);
  const all = sum(lines, "tokens");
  const cost = (group) =>
    markedMoney(...["cost_micros", "estimated_tokens", "unpriced_tokens"].map((field) => sum(group, field)));
  const row = ([name, group]) => [
    name,
    [name, meter(sum(group, "tokens"), all, "info"), count(sum(group, "tokens")), cost(group)],
  ];
  return h("div.shares", table([title, "Share", ["Tokens", "number"], ["Cost", "number"]], groups.map(row)));
}
