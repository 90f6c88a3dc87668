// Places a directed graph in rows, top to bottom. An edge takes a slot in each row that it crosses, and so avoids nodes.

const GAP = 18;
const ROW_GAP = 24;
const MARGIN = 12;

/**
 * Nodes are {id, width, height}; edges are {from, to, width, height}, with their label's size.
 * Sets `x` and `y` on each, at its centre or its label's, and `points` on each edge. Returns the whole size.
 */
export function layOut(nodes, edges) {
  const slots = new Map(nodes.map((node) => [node.id, Object.assign(node, { row: 0, above: [], below: [] })]));
  const order = sorted(nodes, edges);
  const position = new Map(order.map((id, index) => [id, index]));
  // An edge that closes a cycle is laid out as if it ran the other way.
  const ends = (edge) =>
    position.get(edge.from) <= position.get(edge.to) ? [edge.from, edge.to] : [edge.to, edge.from];
  for (const edge of edges.toSorted((a, b) => position.get(ends(a)[0]) - position.get(ends(b)[0]))) {
    const [top, bottom] = ends(edge).map((id) => slots.get(id));
    if (top !== bottom) bottom.row = Math.max(bottom.row, top.row + 2);
  }
  const rows = [];
  const put = (slot) => (rows[slot.row] ??= []).push(slot);
  nodes.forEach(put);
  const chains = edges.map((edge) => {
    const [top, bottom] = ends(edge).map((id) => slots.get(id));
    const chain = [top];
    const labelRow = top.id === edge.from ? top.row + 1 : bottom.row - 1;
    for (let row = top.row + 1; row < Math.max(bottom.row, top.row + 2); row++) {
      const slot = Object.assign(row === labelRow ? edge : { width: 0, height: 0 }, { row, above: [], below: [] });
      put(slot);
      chain.push(slot);
    }
    if (top !== bottom) chain.push(bottom);
    chain.slice(1).forEach((slot, index) => {
      slot.above.push(chain[index]);
      chain[index].below.push(slot);
    });
    return chain;
  });
  const size = place(rows);
  edges.forEach((edge, index) => (edge.points = pointsOf(edge, chains[index])));
  return size;
}

/** Each node before those it leads to, as far as cycles allow. */
function sorted(nodes, edges) {
  const leaving = Map.groupBy(edges, (edge) => edge.from);
  const seen = new Set();
  const finished = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of leaving.get(id) ?? []) visit(edge.to);
    finished.push(id);
  };
  for (const node of nodes) visit(node.id);
  return finished.reverse();
}

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

function place(rows) {
  const downwards = rows.map((row) => [row, "above"]);
  const upwards = rows.map((row) => [row, "below"]).reverse();
  for (const [row, side] of [...downwards, ...upwards, ...downwards]) {
    for (const slot of row) slot.wish = slot[side].length ? mean(slot[side].map((other) => other.x)) : (slot.x ?? 0);
    row.sort((a, b) => a.wish - b.wish);
    let edge = -Infinity;
    for (const slot of row) {
      slot.x = Math.max(slot.wish, edge + slot.width / 2);
      edge = slot.x + slot.width / 2 + GAP;
    }
    const drift = mean(row.map((slot) => slot.x - slot.wish));
    for (const slot of row) slot.x -= drift;
  }
  const left = Math.min(...rows.map((row) => row[0].x - row[0].width / 2)) - MARGIN;
  let [width, top] = [0, MARGIN];
  for (const row of rows) {
    const rowHeight = Math.max(...row.map((slot) => slot.height));
    for (const slot of row) {
      Object.assign(slot, { x: slot.x - left, y: top + rowHeight / 2, rowHeight });
      width = Math.max(width, slot.x + slot.width / 2 + MARGIN);
    }
    top += rowHeight + ROW_GAP;
  }
  return { width, height: top - ROW_GAP + MARGIN };
}

/** Edges that share a node meet it at different places, in the order of their other ends. */
function port(node, side, neighbour) {
  const sharing = node[side].toSorted((a, b) => a.x - b.x);
  const spacing = Math.min(22, (node.width - 16) / sharing.length);
  const x = node.x + (sharing.indexOf(neighbour) - (sharing.length - 1) / 2) * spacing;
  return [x, node.y + (side === "below" ? node.height : -node.height) / 2];
}

function pointsOf(edge, chain) {
  const start = port(chain[0], "below", chain[1]);
  if (edge.from === edge.to) {
    const y = edge.y - edge.rowHeight / 2;
    return [
      [start[0] - 6, start[1]],
      [edge.x - 6, y],
      [edge.x + 6, y],
      [start[0] + 6, start[1]],
    ];
  }
  const through = chain.slice(1, -1).flatMap(({ x, y, rowHeight }) => [
    [x, y - rowHeight / 2],
    [x, y + rowHeight / 2],
  ]);
  const points = [start, ...through, port(chain.at(-1), "above", chain.at(-2))];
  return chain[0].id === edge.from ? points : points.reverse();
}
