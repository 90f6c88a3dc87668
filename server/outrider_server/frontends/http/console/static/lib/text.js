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

/** How many items two lists or texts share at their start, and how many more at their end. */
export function sharedEnds(a, b) {
  let [head, tail] = [0, 0];
  const shortest = Math.min(a.length, b.length);
  while (head < shortest && a[head] === b[head]) head += 1;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail += 1;
  return [head, tail];
}

/** Each line of either list as [mark, line], where the mark is " ", "-" or "+". A final comma is no difference. */
export function difference(before, after) {
  const bare = [before, after].map((lines) => lines.map((line) => line.replace(/,$/, "")));
  const [head, tail] = sharedEnds(...bare);
  const [a, b] = bare.map((lines) => lines.slice(head, lines.length - tail));
  const isRemoval = (a.length * b.length <= MOST_COMPARISONS ? exactChoice : quickChoice)(a, b);
  const marked = after.slice(0, head).map((line) => [" ", line]);
  let [i, j] = [0, 0];
  while (i < a.length || j < b.length) {
    if (a[i] === b[j]) {
      marked.push([" ", after[head + j++]]);
      i += 1;
    } else if (j === b.length || (i < a.length && isRemoval(i, j))) {
      marked.push(["-", before[head + i++]]);
    } else {
      marked.push(["+", after[head + j++]]);
    }
  }
  return marked.concat(after.slice(head + b.length).map((line) => [" ", line]));
}

// Each of these decides, where a[i] and b[j] differ, whether a[i] was removed or else b[j] was added.

function exactChoice(a, b) {
  const shared = sharedLengths(a, b);
  return (i, j) => shared[i + 1][j] >= shared[i][j + 1];
}

/** For lists too long to compare in full: it keeps whichever of the two lines the other list comes to sooner. */
function quickChoice(a, b) {
  const distanceIn = (lines) => {
    const places = Map.groupBy([...lines.keys()].reverse(), (index) => lines[index]);
    return (line, from) => {
      const later = places.get(line) ?? [];
      while (later.at(-1) < from) later.pop();
      return (later.at(-1) ?? Infinity) - from;
    };
  };
  const [inA, inB] = [a, b].map(distanceIn);
  return (i, j) => inA(b[j], i) <= inB(a[i], j);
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
