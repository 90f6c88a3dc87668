// A board entry's value, by itself and as a change.

import { h } from "../lib/dom.js";
import { count, plural, shortened } from "../lib/format.js";
import { difference, indented } from "../lib/text.js";

const MOST_LINES = 400;
const LONGEST_LINE = 2000;
const CONTEXT = 3;
const BYTES_IN_A_LINE = 16;
const TONES = { "+": "added", "-": "removed" };

export const preview = (entry) =>
  entry.json === undefined ? plural(atob(entry.data).length, "byte") : shortened(entry.json, 120);

function linesOf(entry) {
  if (!entry || entry.deleted) return [];
  if (entry.json !== undefined) return indented(entry.json);
  const bytes = atob(entry.data);
  const hex = (character) => character.charCodeAt(0).toString(16).padStart(2, "0");
  const line = (_, index) =>
    [...bytes.slice(index * BYTES_IN_A_LINE, (index + 1) * BYTES_IN_A_LINE)].map(hex).join(" ");
  return Array.from({ length: Math.ceil(bytes.length / BYTES_IN_A_LINE) }, line);
}

function listing(marked) {
  const line = ([mark, text]) =>
    h("span", { class: mark === "…" ? "muted" : TONES[mark], "data-mark": mark }, shortened(text, LONGEST_LINE));
  const hidden = marked.length - MOST_LINES;
  return h(
    "pre.listing",
    marked.slice(0, MOST_LINES).map(line),
    hidden > 0 && line(["…", `${count(hidden)} more lines`]),
  );
}

export const valueOf = (entry) => listing(linesOf(entry).map((line) => [" ", line]));

/** Without the long runs of lines that are the same in both. */
export function changeOf(before, after) {
  const marked = difference(linesOf(before), linesOf(after));
  if (marked.every(([mark]) => mark === " ")) return h("p.muted", "The value did not change.");
  const isNear = (index) =>
    marked.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1).some(([mark]) => mark !== " ");
  return listing(
    marked.flatMap((line, index) => (isNear(index) ? [line] : index === 0 || isNear(index - 1) ? [["…", ""]] : [])),
  );
}
