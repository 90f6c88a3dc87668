// A board entry's value, by itself and as a change.
//
// A long one is cut short if `wholeHref` is given, which is where all of it is shown.

import { h } from "../lib/dom.js";
import { plural, shortened } from "../lib/format.js";
import { difference, indented, sharedEnds } from "../lib/text.js";

const MOST_LINES = 400;
const LONGEST_LINE = 2000;
const CONTEXT = { lines: 3, characters: 60 };
// A run of added or removed lines that is longer than `most` shows only its ends, so that what follows is in sight.
const RUN = { most: 16, head: 8, tail: 2 };
const LONGEST_PLAIN_CHANGE = 300;
const MOST_COUNTERPARTS = 50;
const BYTES_IN_A_LINE = 16;
const TONES = { "+": "added", "-": "removed", "…": "muted" };

export function preview(entry) {
  if (entry.deleted) return "";
  return entry.json === undefined ? plural(atob(entry.data).length, "byte") : shortened(entry.json, 120);
}

function linesOf(entry) {
  if (!entry || entry.deleted) return [];
  if (entry.json !== undefined) return indented(entry.json);
  const bytes = atob(entry.data);
  const hex = (character) => character.charCodeAt(0).toString(16).padStart(2, "0");
  const line = (_, index) =>
    [...bytes.slice(index * BYTES_IN_A_LINE, (index + 1) * BYTES_IN_A_LINE)].map(hex).join(" ");
  return Array.from({ length: Math.ceil(bytes.length / BYTES_IN_A_LINE) }, line);
}

const gap = (number, noun, href) => h("a", { href }, `[${plural(number, `more ${noun}`)}]`);

function cutShort(text, most, wholeHref) {
  if (!wholeHref || text.length <= most) return text;
  return [text.slice(0, most / 2), gap(text.length - most, "character", wholeHref), text.slice(-most / 2)];
}

/** Each line is [mark, text], and may have the lines that it replaces or is replaced by. */
function listing(lines, wholeHref) {
  const hidden = wholeHref ? Math.max(lines.length - MOST_LINES, 0) : 0;
  const content = (text, counterparts) => {
    if (typeof text !== "string") return text;
    const isHardToCompare = counterparts?.length > 0 && text.length > LONGEST_PLAIN_CHANGE;
    return isHardToCompare ? aroundItsChange(text, counterparts, wholeHref) : cutShort(text, LONGEST_LINE, wholeHref);
  };
  const line = ([mark, text, counterparts]) =>
    h("span", { class: TONES[mark], "data-mark": mark }, content(text, counterparts));
  return h(
    "pre.listing",
    lines.slice(0, lines.length - hidden).map(line),
    hidden > 0 && line(["…", gap(hidden, "line", wholeHref)]),
  );
}

/** Marks where a line differs from the counterpart that is most like it, and leaves out most of what they share. */
function aroundItsChange(text, counterparts, wholeHref) {
  const [head, tail] = counterparts
    .map((other) => sharedEnds(text.replace(/,$/, ""), other.replace(/,$/, "")))
    .reduce((best, ends) => (ends[0] + ends[1] > best[0] + best[1] ? ends : best));
  const end = text.length - tail - text.endsWith(",");
  const same = (part) => cutShort(part, 2 * CONTEXT.characters, wholeHref);
  const changed = cutShort(text.slice(head, end), LONGEST_PLAIN_CHANGE, wholeHref);
  return [same(text.slice(0, head)), h("mark", changed), same(text.slice(end))];
}

export const valueOf = (entry, wholeHref) =>
  listing(
    linesOf(entry).map((line) => [" ", line]),
    wholeHref,
  );

function runsOf(marked) {
  const runs = [];
  for (const [mark, text] of marked) {
    if (runs.at(-1)?.mark !== mark) runs.push({ mark, texts: [] });
    runs.at(-1).texts.push(text);
  }
  return runs;
}

/** Without the long runs of lines that are the same in both. */
export function changeOf(before, after, wholeHref) {
  const runs = runsOf(difference(linesOf(before), linesOf(after)));
  if (runs.every(({ mark }) => mark === " ")) return h("p.muted", "The value did not change.");
  const shown = runs.flatMap(({ mark, texts }, index) => {
    const neighbours = [runs[index - 1], runs[index + 1]];
    if (mark === " ") {
      const [head, tail] = neighbours.map((run) => (run ? CONTEXT.lines : 0));
      const lines = texts.map((text) => [mark, text]);
      return lines.length > head + tail ? folded(lines, head, tail, "") : lines;
    }
    const counterparts = neighbours.flatMap((run) =>
      run && run.mark !== " " ? run.texts.slice(0, MOST_COUNTERPARTS) : [],
    );
    const lines = texts.map((text) => [mark, text, counterparts]);
    if (!wholeHref || lines.length <= RUN.most) return lines;
    return folded(lines, RUN.head, RUN.tail, gap(lines.length - RUN.head - RUN.tail, `${TONES[mark]} line`, wholeHref));
  });
  return listing(shown, wholeHref);
}

const folded = (lines, head, tail, between) => [
  ...lines.slice(0, head),
  ["…", between],
  ...lines.slice(lines.length - tail),
];
