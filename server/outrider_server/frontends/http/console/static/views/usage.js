// Who spent what, across spaces.

import { askAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, money, sentence } from "../lib/format.js";
import { here } from "../lib/route.js";
import { timeIn } from "../lib/typed.js";
import { empty, heading, meter, slicePager, switcher, table } from "../parts/common.js";
import { queryBox, timeBoxes, unlessMistaken } from "../parts/filters.js";
import { usageChart } from "../parts/usage-chart.js";

const FIELDS = ["space", "model", "agent", "day"];
const AGES = { "24h": "24 hours", "7d": "7 days", "30d": "30 days", "365d": "A year" };

export async function usage({ query }) {
  const { by = "space", since = "7d", until, only } = query;
  const fields = by
    .split(",")
    .map((field) => field.trim())
    .filter(Boolean);
  const toggle = (field) => {
    const others = fields.filter((it) => it !== field);
    const isOn = others.length < fields.length;
    return [sentence(field), here({ by: (isOn ? others : [...others, field]).join(", "), offset: "" }), isOn];
  };
  const age = ([text, title]) => [title, here({ since: text, until: "", offset: "" }), text === since && !until];
  return [
    heading("Usage", "What was spent in all spaces, the most first. Times are taken to the whole hour."),
    h(
      "section.card",
      h(
        "header",
        switcher("Fields to add up by", FIELDS.map(toggle)),
        switcher("Period", Object.entries(AGES).map(age)),
      ),
      h(
        "div.filters",
        queryBox("Group by", "by", by, "label:team, model"),
        timeBoxes({ since, until }),
        queryBox("Only space", "only", only, "all"),
        h("p.muted", "To group by a label, add ", h("code", "label:NAME"), "."),
      ),
      await unlessMistaken(() => report(query, fields, { space: only, since: timeIn(since), until: timeIn(until) })),
    ),
  ];
}

/** One question serves the chart and the table, so that they agree. */
async function report(query, fields, bounds) {
  const by = fields.includes("day") ? fields : [...fields, "day"];
  const reply = await askAll("GetUsage", { ...bounds, by }, "rows");
  if (reply.rows.length === 0)
    return empty(`Nothing was spent in that time${bounds.space ? ` in “${bounds.space}”` : ""}`);
  const rows = reply.rows.map(({ values, tokens, cost_micros }) => ({
    of: Object.fromEntries(by.map((field, index) => [field, values[index]])),
    day: values[by.indexOf("day")],
    tokens: BigInt(tokens),
    cost_micros: BigInt(cost_micros),
  }));
  const [whole] = addedUp(rows, []);
  const measure = whole.cost_micros > 0 ? "cost_micros" : "tokens";
  const groups = addedUp(rows, fields);
  const [shown, pages] = slicePager(query, groups, "row");
  const row = (group) => [
    JSON.stringify(group.values),
    [
      ...group.values.map((value) => (value ? h("span.what", value) : h("span.muted", "(none)"))),
      meter(group[measure], whole[measure], "info"),
      count(group.tokens),
      money(group.cost_micros),
    ],
  ];
  const titles = fields.map((field) => (FIELDS.includes(field) ? sentence(field) : field));
  const spenders = addedUp(
    rows,
    fields.filter((field) => field !== "day"),
  );
  return [
    h("p.grand", h("b", money(whole.cost_micros)), h("span.muted", ` for ${count(whole.tokens)} tokens`)),
    usageChart(spenders, measure),
    table([...titles, ["Share", "share wide-only"], ["Tokens", "number"], ["Cost", "number"]], shown.map(row)),
    pages,
  ];
}

/** One group for each combination of the fields' values, with the most money first and then the most tokens. */
function addedUp(rows, fields) {
  const valuesOf = (row) => fields.map((field) => row.of[field]);
  const group = (own) => {
    const values = valuesOf(own[0]);
    const sum = (name) => own.reduce((total, row) => total + row[name], 0n);
    const name = values.map((value) => value || "(none)").join(" · ") || "All";
    return { values, name, rows: own, tokens: sum("tokens"), cost_micros: sum("cost_micros") };
  };
  return [...Map.groupBy(rows, (row) => JSON.stringify(valuesOf(row))).values()]
    .map(group)
    .sort((a, b) => Number(b.cost_micros - a.cost_micros) || Number(b.tokens - a.tokens));
}
