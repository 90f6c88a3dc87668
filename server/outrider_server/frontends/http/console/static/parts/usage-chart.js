// Spending by day, as columns in which the largest spenders have a colour each.

import { h, svg } from "../lib/dom.js";
import { AMOUNTS, brief, currency } from "../lib/format.js";

const COLOURS = 6;
const DAY_MS = 86_400_000;
const LEAST_DAYS = 7;
const MOST_LABELS = 4;

const dayNumber = (day) => Date.parse(day) / DAY_MS;
const dayText = (number) => new Date(number * DAY_MS).toISOString().slice(0, 10);
const percent = (share) => `${(100 * share).toFixed(3)}%`;

function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return Math.ceil(amount / unit) * unit;
}

/** `spenders` are {name, rows}, the largest first, and each row has its `day` and the amount `measure`. */
export function usageChart(spenders, measure) {
  const { title, format } = AMOUNTS[measure];
  const series = spenders.slice(0, COLOURS);
  const rest = spenders.slice(COLOURS);
  if (rest.length) series.push({ name: `${rest.length} more`, rows: rest.flatMap((it) => it.rows) });
  const heights = new Map();
  const blocks = series.flatMap(({ name, rows }, colour) =>
    [...Map.groupBy(rows, (row) => dayNumber(row.day))].map(([day, own]) => {
      const amount = own.reduce((total, row) => total + Number(row[measure]), 0);
      heights.set(day, (heights.get(day) ?? 0) + amount);
      return { name, colour, day, amount, top: heights.get(day) };
    }),
  );
  const last = Math.max(...heights.keys());
  const first = Math.min(...heights.keys(), last + 1 - LEAST_DAYS);
  const [days, top] = [last + 1 - first, roundedUp(Math.max(...heights.values(), 1))];
  const block = (it) =>
    svg(
      `rect.series-${it.colour}`,
      {
        x: percent((it.day - first + 0.15) / days),
        width: percent(0.7 / days),
        y: percent(1 - it.top / top),
        height: percent(Math.max(it.amount, 0) / top),
      },
      svg("title", `${dayText(it.day)} · ${it.name}: ${format(it.amount)}`),
    );
  const rule = (share) => [
    svg("line.rule", { x1: 0, x2: "100%", y1: percent(1 - share), y2: percent(1 - share) }),
    svg("text.value", { x: -8, y: percent(1 - share) }, brief((share * top) / (measure === "cost_micros" ? 1e6 : 1))),
  ];
  const step = Math.ceil(days / MOST_LABELS);
  const label = (_, index) =>
    svg(
      "text.day",
      { x: percent((days - index * step - 0.5) / days), y: "100%", dy: 18 },
      dayText(last - index * step).slice(5),
    );
  const caption = `${title}${measure === "cost_micros" ? ` in ${currency}` : ""} by day (UTC)`;
  return h(
    "figure.chart.days",
    h("figcaption", caption),
    svg(
      "svg",
      { role: "img", "aria-label": caption },
      [0, 0.5, 1].map(rule),
      blocks.map(block),
      Array.from({ length: Math.ceil(days / step) }, label),
    ),
    h(
      "ul.legend",
      series.map(({ name }, colour) => h(`li.series-${colour}`, h("span.what", name))),
    ),
  );
}
