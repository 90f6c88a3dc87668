import { askAll } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { budgetTable } from "../parts/bounds.js";
import { empty, heading, slicePager } from "../parts/common.js";
import { queryBox } from "../parts/filters.js";

export async function budgets({ space, query }) {
  const { budgets: all } = await askAll("GetCost", { space, of_space: true }, "budgets");
  const matching = all.filter(({ label }) => label.includes(query.name ?? ""));
  const [shown, pages] = slicePager(query, matching, "budget");
  const nothing = query.name
    ? empty(`No budget has “${query.name}” in its label`)
    : empty("No budget is in use here", "The config sets them, under space_budgets and label_budgets.");
  return [
    heading("Budgets", "A label’s budget counts within one space, so the same label has a whole budget in each."),
    h(
      "section.card",
      h("div.filters", queryBox("Label", "name", query.name, "any part of it")),
      shown.length ? budgetTable(shown) : nothing,
      h("p.note", "A label that only a pattern covers is listed once it spends. Periods follow UTC."),
      pages,
    ),
  ];
}
