import { h } from "../lib/dom.js";
import { count, moment, money, plural, words } from "../lib/format.js";
import { address, here } from "../lib/route.js";
import { labelText } from "../lib/typed.js";

const PAGE = 100;
const LONG_WORD = /\S{18}/;
const STATE_TONES = { running: "info", suspended: "warn", done: "good", cancelled: "plain" };

export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);

export function stateBadge({ state, awaits_approval: isAsking }) {
  const [text, tone] = isAsking ? ["awaits approval", "info"] : [words(state), STATE_TONES[words(state)]];
  return h("span.badge.dotted", { class: tone }, text);
}

/** A badge for each rule that stopped something in the task or beneath it, which leads to the evidence. */
export const stopLinks = ({ id, stops }) =>
  stops.map(({ reason, shadow, message }) =>
    h(
      "a.badge",
      { class: shadow ? "plain" : "bad", href: address(["task", id], { show: "stops" }), title: message },
      `${shadow ? "shadow: " : ""}${words(reason)}`,
    ),
  );

export const taskLink = (id, text = id) => h("a.name", { href: address(["task", id]) }, text);

export const time = (at) => h("time", { title: new Date(at * 1000).toISOString() }, moment(at));

/** Money that is not all from the provider's own counts, or leaves out a model, says so. */
export function markedCost(micros, estimatedTokens, unpricedTokens) {
  if (Number(unpricedTokens) && !Number(micros)) return "unpriced";
  const marks = [Number(estimatedTokens) && "estimated", Number(unpricedTokens) && "unpriced"].filter(Boolean);
  return [money(micros), marks.length > 0 && h("small", `partly ${marks.join(" and ")}`)];
}

export const empty = (title, hint) => h("div.empty", h("strong", title), hint && h("p", hint));

export const heading = (title, lead) => h("div.heading", h("h1", title), lead && h("p", lead));

export const card = (title, aside, ...body) =>
  h("section.card", { key: title }, h("header", h("h2", title), aside), body);

export const field = (title, control, key = title) => h("label.field", { key }, h("span", title), control);

/** A cell with a long word may break anywhere. If all could, a table would squeeze short words as well. */
function cell(content, kind) {
  const made = h("td", { class: kind }, content);
  const texts = document.createTreeWalker(made, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) if (LONG_WORD.test(texts.currentNode.data)) made.toggleAttribute("data-long", true);
  return made;
}

/** Columns are headings, or [heading, class]. Rows are [key, cells, class]. */
export function table(columns, rows) {
  const specs = columns.map((column) => [column].flat());
  const line = ([key, cells, tone]) =>
    h(
      "tr",
      { key, class: tone },
      cells.map((content, index) => cell(content, specs[index][1])),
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

/** The page of a whole list that the address names, and the links to its other pages. */
export function slicePager(query, items, noun) {
  const offset = Number(query.offset ?? 0) < items.length ? Number(query.offset ?? 0) : 0;
  const shown = items.slice(offset, offset + PAGE);
  const links = [
    ["Previous", offset > 0 && here({ offset: Math.max(offset - PAGE, 0) })],
    ["Next", offset + PAGE < items.length && here({ offset: offset + PAGE })],
  ];
  const summary = `${count(offset + 1)}–${count(offset + shown.length)} of ${plural(items.length, noun)}`;
  return [shown, shown.length < items.length && pager(summary, links)];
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
    .map((pair) => h("a.chip", { href: address(["tasks"], { label: labelText(...pair) }) }, pair.join("=")));
