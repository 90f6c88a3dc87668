import { h } from "../lib/dom.js";
import { moment, words } from "../lib/format.js";
import { address } from "../lib/route.js";

const STATE_TONES = { running: "info", suspended: "warn", done: "good", cancelled: "plain" };

export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);

export const stateBadge = (state) => h("span.badge.dotted", { class: STATE_TONES[words(state)] }, words(state));

export const taskLink = (id, text = id) => h("a.name", { href: address(["task", id]) }, text);

export const time = (at) => h("time", { title: new Date(at * 1000).toISOString() }, moment(at));

export const empty = (title, hint) => h("div.empty", h("strong", title), hint && h("p", hint));

export const heading = (title, lead) => h("div.heading", h("h1", title), lead && h("p", lead));

export const card = (title, aside, ...body) =>
  h("section.card", { key: title }, h("header", h("h2", title), aside), body);

/** Columns are headings, or [heading, class]. Rows are [key, cells, class]. */
export function table(columns, rows) {
  const specs = columns.map((column) => [column].flat());
  const line = ([key, cells, tone]) =>
    h(
      "tr",
      { key, class: tone },
      cells.map((cell, index) => h("td", { class: specs[index][1] }, cell)),
    );
  const head = h(
    "tr",
    specs.map(([title, kind]) => h("th", { class: kind, scope: "col" }, title)),
  );
  return h("div.table", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** Links that act as a switch. Each choice is [title, href, whether it is the present one]. */
export function switcher(label, choices, style = "switch") {
  const link = ([title, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "true" }, title);
  return h(`nav.${style}`, { "aria-label": label }, choices.map(link));
}

/** Each link is [title, href], and is greyed out without an href. */
export function pager(summary, links) {
  const link = ([title, href]) =>
    h("a.button", { key: title, href: href || null, "aria-disabled": !href && "true" }, title);
  return h("footer.pager", h("span", summary), links.some(([, href]) => href) && links.map(link));
}

/** A bar that turns amber, and then red, as it fills. With a `tone` it keeps that. */
export function meter(part, whole, tone) {
  const share = Number(whole) > 0 ? Math.min(Number(part) / Number(whole), 1) : tone ? 0 : 1;
  const fill = h("span", { style: { width: `${(100 * share).toFixed(1)}%` } });
  return h("span.meter", { class: tone ?? (share >= 1 ? "bad" : share >= 0.8 ? "warn" : "info") }, fill);
}

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const labelChips = (labels) =>
  Object.entries(labels)
    .sort()
    .map((pair) => h("a.chip", { href: address(["tasks"], { label: pair.join("=") }) }, pair.join("=")));
