// Laying out and comparing values. JSON is never parsed here, since that would round large numbers.

const MOST_COMPARISONS = 1_000_000;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;

export function indented(json) {
  const lines = [""];
  let depth = 0;
  for (const [token] of json.matchAll(TOKEN)) {
    if (token === "}" || token === "]") lines.push("  ".repeat((depth = Math.max(depth - 1, 0))));
    lines[lines.length - 1] += token === ":" ? ": " : token;
    if (token === "{" || token === "[") depth += 1;
    if (token === "{" || token === "[" || token === ",") lines.push("  ".repeat(depth));
  }
  return lines;
}

/** Each line of either list as [mark, line], where the mark is " ", "-" or "+". A final comma is no difference. */
export function difference(before, after) {
  const [a, b] = [before, after].map((lines) => lines.map((line) => line.replace(/,$/, "")));
  let head = 0;
  let tail = 0;
  const shortest = Math.min(a.length, b.length);
  while (head < shortest && a[head] === b[head]) head += 1;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail += 1;
  const [rows, columns] = [a.length - head - tail, b.length - head - tail];
  const shared =
    rows * columns <= MOST_COMPARISONS && sharedLengths(a.slice(head, head + rows), b.slice(head, head + columns));
  const marked = after.slice(0, head).map((line) => [" ", line]);
  let [i, j] = [0, 0];
  while (i < rows || j < columns) {
    if (shared && i < rows && j < columns && a[head + i] === b[head + j]) {
      marked.push([" ", after[head + j++]]);
      i += 1;
    } else if (j === columns || (i < rows && (!shared || shared[i + 1][j] >= shared[i][j + 1]))) {
      marked.push(["-", before[head + i++]]);
    } else {
      marked.push(["+", after[head + j++]]);
    }
  }
  return marked.concat(after.slice(head + columns).map((line) => [" ", line]));
}

/** [i][j] is the length of the longest subsequence that a[i:] and b[j:] share. */
function sharedLengths(a, b) {
  const table = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      table[i][j] = a[i] === b[j] ? table[i + 1][j + 1] + 1 : Math.max(table[i + 1][j], table[i][j + 1]);
    }
  }
  return table;
}
