// A task's budget over time, and who spent it.

import { askAll } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { AMOUNTS, brief, duration, moment } from "../lib/format.js";
import { here } from "../lib/route.js";
import { tighterBound } from "./bounds.js";
import { card, empty, switcher } from "./common.js";
import { costs } from "./costs.js";
import { readTrace } from "./timeline.js";

const CHARTED = ["tokens", "cost_micros", "turns", "tool_calls"];
const PLOT = { width: 400, height: 164, left: 46, right: 388, top: 12, bottom: 138 };

export async function spending(page, status, ancestors) {
  const { space, query } = page;
  const task = status.id;
  const [{ lines, history }, changes] = await Promise.all([
    askAll("GetCost", { space, task, with_history: true }, "lines"),
    readTrace({ space, task, kinds: ["limits_raised", "limits_set"] }),
  ]);
  const usual = status.limits.cost_micros === undefined ? "tokens" : "cost_micros";
  const amount = CHARTED.includes(query.chart) ? query.chart : usual;
  const choices = CHARTED.map((name) => [AMOUNTS[name].title, here({ chart: name }), name === amount]);
  const hasSpent = history.length > 0;
  const chart = hasSpent
    ? burnDown(
        status,
        amount,
        series(status, amount, history, changes.entries),
        tighterBound(status, ancestors, amount),
      )
    : empty("No spending to chart");
  return [card("Budget", hasSpent && switcher("Amount to chart", choices), chart), costs(page, task, lines)];
}

/** The limit at the task's opening and after each change, worked back from what it is now. */
function limitsOverTime(status, amount, changes) {
  let limit = Number(status.limits[amount]);
  const later = changes.toReversed().flatMap(({ at, kind, details }) => {
    if (details[amount] === undefined) return [];
    const after = limit;
    limit = kind === "limits_raised" ? limit - details[amount] : (details.was?.[amount] ?? limit);
    return [{ at, limit: after }];
  });
  return [{ at: status.opened_at, limit }, ...later.reverse()];
}

/** What is left of the limit, or what is spent if there is none, as [time, value]. */
function series(status, amount, history, changes) {
  const spent = history.map((point) => ({ at: point.at, spent: Number(point.spent[amount]) }));
  if (status.limits[amount] === undefined)
    return [[status.opened_at, 0], ...spent.map((point) => [point.at, point.spent])];
  const [opening, ...limits] = limitsOverTime(status, amount, changes);
  let [limit, gone] = [0, 0];
  return [opening, ...[...spent, ...limits].sort((a, b) => a.at - b.at)].map((change) => {
    [limit, gone] = [change.limit ?? limit, change.spent ?? gone];
    return [change.at, Math.max(limit - gone, 0)];
  });
}

function captionOf(last, limit, bound, format) {
  if (limit === undefined) return `${format(last)} spent, with ${bound || "no limit"}`;
  return `${format(last)} left of ${format(limit)}${bound ? `, but only ${bound}` : ""}`;
}

function burnDown(status, amount, points, bound) {
  const { title, format } = AMOUNTS[amount];
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const top = Math.max(Number(status.limits[amount] ?? 0), ...points.map(([, value]) => value)) || 1;
  const x = (at) => (PLOT.left + ((at - start) / (end - start || 1)) * (PLOT.right - PLOT.left)).toFixed(1);
  const y = (value) => (PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top)).toFixed(1);
  const path = `M${x(start)},${y(points[0][1])} ${points.map(([at, value]) => `H${x(at)} V${y(value)}`).join(" ")}`;
  const caption = captionOf(points.at(-1)[1], status.limits[amount], bound, format);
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
