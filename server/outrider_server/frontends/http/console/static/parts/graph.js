import { h, svg } from "../lib/dom.js";
import { abridged, shortened } from "../lib/format.js";
import { layOut } from "../lib/layout.js";

const [LONGEST_NAME, LONGEST_LABEL] = [40, 30];
// The labels are set in a monospaced font, so their widths need no measuring.
const [NODE_CHARACTER, EDGE_CHARACTER, LINE_HEIGHT] = [7.3, 6.7, 14];
const ARROW = 7;

/** Nodes are {id, label, tone}, and edges are {from, to, lines, tone, title}. */
export function graph(description, nodes, edges) {
  for (const node of nodes) {
    node.text = abridged(node.label, LONGEST_NAME);
    Object.assign(node, { width: Math.max(node.text.length * NODE_CHARACTER + 28, 72), height: 30 });
  }
  for (const edge of edges) {
    edge.lines = edge.lines.filter(Boolean).map((line) => shortened(line, LONGEST_LABEL));
    edge.width = Math.max(0, ...edge.lines.map((line) => line.length * EDGE_CHARACTER + 10));
    edge.height = edge.lines.length * LINE_HEIGHT + 4;
  }
  const { width, height } = layOut(nodes, edges);
  const frame = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description };
  const drawing = svg(
    "svg",
    { ...frame, style: { minWidth: `${0.75 * width}px` } },
    edges.map(drawEdge),
    nodes.map(drawNode),
  );
  return h("div.graph", { tabindex: 0 }, drawing);
}

function drawNode({ x, y, width, height, text, label, tone }) {
  const box = svg("rect", { x: x - width / 2, y: y - height / 2, width, height });
  return svg("g.node", { class: tone }, svg("title", label), box, svg("text", { x, y }, text));
}

function drawEdge({ x, y, width, height, points, lines, tone, title }) {
  const [tipX, tipY] = points.at(-1);
  const base = tipY - ARROW * Math.sign(tipY - points.at(-2)[1]);
  const curves = [...points.slice(1, -1), [tipX, base]].map(([toX, toY], index) => {
    const [fromX, fromY] = points[index];
    return `C${fromX},${(fromY + toY) / 2} ${toX},${(fromY + toY) / 2} ${toX},${toY}`;
  });
  const top = y - ((lines.length - 1) * LINE_HEIGHT) / 2;
  return svg(
    "g.edge",
    { class: tone },
    svg("title", title ?? lines.join(" ")),
    svg("path", { d: `M${points[0]} ${curves.join(" ")}` }),
    svg("polygon", { points: `${tipX},${tipY} ${tipX - 4},${base} ${tipX + 4},${base}` }),
    lines.length > 0 && svg("rect", { x: x - width / 2, y: y - height / 2, width, height }),
    lines.map((line, index) => svg("text", { x, y: top + index * LINE_HEIGHT }, line)),
  );
}
