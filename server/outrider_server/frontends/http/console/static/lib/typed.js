// Reading what a person types into a filter.

/** Text that cannot be applied. Its message says how to write it. */
export class Mistake extends Error {}

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
// A comma ends a value only if another pair follows it, so a value may have commas of its own.
const PAIR = String.raw`\s*(${QUOTED}|[^=,]+?)\s*=\s*(${QUOTED}|.*?)\s*(?:,(?=[^,]*=)|,?\s*$)`;
const SECONDS_IN = { s: 1, m: 60, h: 3600, d: 86400, w: 7 * 86400 };

function unquoted(text) {
  try {
    return text.startsWith('"') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

export function labelsIn(text = "") {
  const pairs = [...text.matchAll(new RegExp(PAIR, "gsy"))];
  if (
    pairs
      .map(([whole]) => whole)
      .join("")
      .trim() !== text.trim()
  )
    throw new Mistake(`“${text}” is not a label. Write each as NAME=VALUE, with commas between`);
  const labels = Object.fromEntries(pairs.map(([, name, value]) => [unquoted(name), unquoted(value)]));
  if (Object.keys(labels).length < pairs.length)
    throw new Mistake("A task has one value for each label, so name it once");
  return labels;
}

const quotedIf = (isAmbiguous, text) => (isAmbiguous.test(text) ? JSON.stringify(text) : text);

/** The text from which `labelsIn` reads exactly this label. */
export const labelText = (name, value) =>
  `${quotedIf(/^["\s]|\s$|[=,\r\n]/, name)}=${quotedIf(/^["\s]|[\s,]$|,.*=|[\r\n]/, value)}`;

/** Unix seconds, from an age such as "7d" or from an ISO 8601 time; 0 for no text. */
export function timeIn(text = "") {
  const typed = text.trim();
  if (!typed) return 0;
  const [, number, unit] = typed.match(/^(\d{1,9}(?:\.\d+)?)\s*([smhdw])$/) ?? [];
  const at = unit
    ? Date.now() / 1000 - number * SECONDS_IN[unit]
    : /^\d{4}-\d\d-\d\d/.test(typed) && Date.parse(typed) / 1000;
  if (at === false || Number.isNaN(at))
    throw new Mistake(`“${typed}” is not a time. Write an age such as 2h or 7d, or a date such as 2026-03-01 14:30`);
  return at;
}
