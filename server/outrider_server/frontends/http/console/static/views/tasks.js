import { ask } from "../lib/api.js";
import { h, submitting } from "../lib/dom.js";
import { count, duration, markedMoney, plural, sentence, words } from "../lib/format.js";
import { go, here } from "../lib/route.js";
import {
  badge,
  empty,
  heading,
  labelChips,
  meter,
  pager,
  stateBadge,
  switcher,
  table,
  taskLink,
  time,
} from "../parts/common.js";

const PAGE = 50;
// The sidecar searches the archive 500 tasks at a time. Beyond this many calls, the reader asks for more.
const MOST_CALLS = 20;
const STATES = ["", "running", "suspended", "done", "cancelled"];
const COLUMNS = [
  "Task",
  "State",
  ["Labels", "wide-only"],
  ["Tokens", "budget"],
  ["Cost", "number wide-only"],
  ["Turns", "number wide-only"],
  ["Time", "number wide-only"],
  ["Opened", "number wide-only"],
];

function labelsIn(text = "") {
  const pairs = text
    .split(/,(?=[^,]*=|\s*$)/) // a value may have commas of its own
    .map((pair) => pair.trim())
    .filter(Boolean)
    .map((pair) => pair.split("="));
  return Object.fromEntries(pairs.map(([name, ...value]) => [name, value.join("=")]));
}

async function search(space, query, token) {
  const state = query.state && `TASK_STATE_${query.state.toUpperCase()}`;
  const found = [];
  for (let calls = 0; calls < MOST_CALLS && found.length < PAGE && token !== "0"; calls++) {
    const reply = await ask("ListTasks", {
      space,
      state,
      labels: labelsIn(query.label),
      page_token: token,
      page_size: PAGE - found.length,
    });
    found.push(...reply.tasks);
    token = reply.next_page_token;
  }
  return [found, token !== "0" && token];
}

export async function tasks({ space, query }) {
  // The tokens of the pages that led here, since a listing only runs one way.
  const trail = query.page?.split(".") ?? [];
  const [found, next] = await search(space, query, trail.at(-1));
  const states = STATES.map((state) => [
    sentence(state || "all"),
    here({ state, page: "" }),
    state === (query.state ?? ""),
  ]);
  const input = {
    name: "label",
    type: "search",
    value: query.label,
    placeholder: "Labels, as team=web",
    "aria-label": "Labels",
  };
  const filter = h(
    "form.filter",
    { onsubmit: submitting(({ label }) => go(here({ label, page: "" }))) },
    h("input", input),
    h("button", "Filter"),
  );
  const nothing =
    query.state || query.label || query.page
      ? empty("No task matches", next && "Older ones have not been searched yet.")
      : empty(`No tasks in space “${space}”`, "A task appears here once it is opened.");
  return [
    heading("Tasks", "Root tasks, newest first. Each one’s spending covers its whole tree."),
    h(
      "section.card",
      h("header", switcher("State", states), filter),
      found.length ? table(COLUMNS, found.map(row)) : nothing,
      (found.length > 0 || next || query.page) &&
        pager(`Page ${trail.length + 1} · ${plural(found.length, "task")}`, [
          ["Newer", trail.length > 0 && here({ page: trail.slice(0, -1).join(".") })],
          ["Older", next && here({ page: [...trail, next].join(".") })],
        ]),
    ),
  ];
}

function row(task) {
  const { id, spent, limits = {} } = task;
  const about = [
    task.workflow && `${task.workflow} · ${task.stage}`,
    task.descendants > 0 && plural(task.descendants, "descendant"),
  ];
  const stops = task.stops.map((stop) =>
    badge(`${stop.shadow ? "shadow: " : ""}${words(stop.reason)}`, stop.shadow ? "plain" : "bad"),
  );
  const tokens = h(
    "span",
    count(spent.tokens),
    limits.tokens && h("span.muted.wide-only", ` of ${count(limits.tokens)}`),
  );
  const cells = [
    h(
      "div.line",
      taskLink(id),
      about.filter(Boolean).map((text) => h("span.muted", text)),
    ),
    h("div.line", stateBadge(task.state), stops),
    h("div.line", labelChips(task.labels)),
    [tokens, limits.tokens && meter(spent.tokens, limits.tokens)],
    markedMoney(spent.cost_micros, task.estimated_tokens, task.unpriced_tokens),
    count(spent.turns),
    duration(spent.time),
    time(task.opened_at),
  ];
  return [id, cells];
}
