import { Refused } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, isFinished, moment, plural, sentence } from "../lib/format.js";
import { address, here } from "../lib/route.js";
import { findTasks } from "../lib/search.js";
import { may } from "../lib/session.js";
import { labelsIn, timeIn } from "../lib/typed.js";
import {
  badge,
  empty,
  heading,
  labelChips,
  markedCost,
  meter,
  pager,
  stateBadge,
  stopLinks,
  switcher,
  table,
  taskLink,
  time,
} from "../parts/common.js";
import { queryBox, timeBoxes, unlessMistaken } from "../parts/filters.js";
import { holds } from "../parts/pauses.js";

const PAGE = 50;
const STATES = ["", "running", "suspended", "done", "cancelled"];
const COLUMNS = [
  "Task",
  "State",
  ["Labels", "wide-only"],
  ["Tokens", "budget"],
  ["Cost", "number wide-only"],
  ["Turns", "number widest-only"],
  ["Time", "number widest-only"],
  ["Opened", "number wide-only"],
];

export async function tasks(page) {
  const { query } = page;
  const states = STATES.map((state) => [
    sentence(state || "all"),
    here({ state, page: "" }),
    state === (query.state ?? ""),
  ]);
  const controls =
    query.label &&
    may("Pause") &&
    h("a.button", { href: address(["controls"], { label: query.label }) }, "Pause, cancel or purge");
  return [
    heading("Tasks", "Root tasks, newest first. Each one’s spending covers its whole tree."),
    h(
      "section.card",
      h("header", switcher("State", states), controls),
      h(
        "div.filters",
        queryBox("Id", "id", query.id, "any part of it"),
        queryBox("Labels", "label", query.label, "team=web, env=prod"),
        timeBoxes(query),
      ),
      await unlessMistaken(() => results(page)),
    ),
  ];
}

function filterOf(space, query) {
  const id = query.id?.trim() ?? "";
  return {
    space,
    task: id.includes("/") ? id.split("/")[0] : "", // a child is looked for beneath its root
    id_contains: id,
    state: query.state && `TASK_STATE_${query.state.toUpperCase()}`,
    with_descendants: true,
    labels: labelsIn(query.label),
    since: timeIn(query.since),
    until: timeIn(query.until),
  };
}

function nothingFound({ space, id_contains: id, labels, since, until }, query, hasMore) {
  const wanted = [
    query.state && `the state ${query.state}`,
    id && `“${id}” in its id`,
    ...Object.entries(labels).map((pair) => `the label ${pair.join("=")}`),
    since && `a start after ${moment(since)}`,
    until && `a start before ${moment(until)}`,
  ].filter(Boolean);
  if (wanted.length === 0 && !query.page)
    return empty(`No tasks in space “${space}”`, "A task appears here once it is opened.");
  return empty("No task matches", [
    wanted.length > 0 && `None in space “${space}” has ${wanted.join(" and ")}. `,
    hasMore && "Older ones have not been searched yet.",
  ]);
}

function noneIfNoSuchRoot(error) {
  if (error instanceof Refused) return [[], false];
  throw error;
}

async function results({ space, query, pauses }) {
  // The tokens of the pages that led here, since a listing only runs one way.
  const trail = query.page?.split(".") ?? [];
  const filter = filterOf(space, query);
  const [[found, next], standing] = await Promise.all([
    findTasks(filter, PAGE, trail.at(-1)).catch(noneIfNoSuchRoot),
    pauses,
  ]);
  const rows = found.map((task) => row(task, !isFinished(task) && standing.some((pause) => holds(pause, task.labels))));
  return [
    found.length ? table(COLUMNS, rows) : nothingFound(filter, query, next),
    (found.length > 0 || next || query.page) &&
      pager(`Page ${trail.length + 1} · ${plural(found.length, "task")}`, [
        ["Newer", trail.length > 0 && here({ page: trail.slice(0, -1).join(".") })],
        ["Older", next && here({ page: [...trail, next].join(".") })],
      ]),
  ];
}

function row(task, isPaused) {
  const { id, spent, limits = {} } = task;
  const about = [
    task.workflow && `${task.workflow} · ${task.stage}`,
    task.descendants > 0 && plural(task.descendants, "descendant"),
  ];
  const below = task.suspended_descendants;
  const state = [
    stateBadge(task),
    isPaused && badge("paused", "warn"),
    below > 0 && badge(`${count(below)} suspended below`, "warn"),
    stopLinks(task),
  ];
  const tokens = h(
    "span",
    count(spent.tokens),
    limits.tokens && h("span.muted.widest-only", ` of ${count(limits.tokens)}`),
  );
  const cells = [
    h(
      "div.line",
      taskLink(id),
      about.filter(Boolean).map((text) => h("span.muted", text)),
    ),
    h("div.line", state),
    h("div.line", labelChips(task.labels)),
    [tokens, limits.tokens && meter(spent.tokens, limits.tokens)],
    markedCost(spent.cost_micros, task.estimated_tokens, task.unpriced_tokens),
    count(spent.turns),
    duration(spent.time),
    time(task.opened_at),
  ];
  return [id, cells];
}
