// A task's messages, tool calls and decisions, a page at a time.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, words } from "../lib/format.js";
import { address, here } from "../lib/route.js";
import { badge, card, empty, pager, switcher, taskLink, time } from "./common.js";
import { limitReached, pattern, quotes, route, rulesTried } from "./grounds.js";
import { waitGraph } from "./waits.js";

const PAGE = 100;
const MOST_DESCENDANTS = 20; // that the sidecar names for each stop
const STOPS = ["stop", "would_stop"];
const PLANNED = ["approval", "chosen", "delay_over"];
const BRANCHES = ["joined", "called_off", "branch_failed", "mended", "kept"];
const FILTERS = new Map([
  ["", ["All", []]],
  ["messages", ["Messages", ["chat"]]],
  ["tools", ["Tools", ["tool_call", "tool_result"]]],
  [
    "decisions",
    ["Decisions", ["decision", "step_done", "resolved", "passed_on", "retried", "fallback", ...PLANNED, ...BRANCHES]],
  ],
  ["stops", ["Stops", [...STOPS, "warning", "suspended"]]],
]);
const TONES = {
  bad: ["stop", "attempt_failed", "breaker_opened", "dead_letter"],
  warn: [
    "would_stop",
    "warning",
    "suspended",
    "escalated",
    "unanswered",
    "overrun",
    "hold_expired",
    "lock_broken",
    "branch_failed",
  ],
  good: ["resolved", "done", "step_done", "chosen", "joined", "mended", "kept"],
  info: ["decision", "limits_raised", "limits_set", "retried", "approval", "delay_over"],
};

/** The trace's reply, with each entry's `task`, and its `details` parsed. Users' values are text, so none is rounded. */
export async function readTrace(request) {
  const reply = await ask("GetTrace", request);
  for (const entry of reply.entries)
    Object.assign(entry, { task: request.task, details: JSON.parse(entry.details_json) });
  return reply;
}

async function stopsBeneath(space, status) {
  const tasks = new Set(status.stops.flatMap((stop) => stop.descendants));
  const traces = await Promise.all([...tasks].map((task) => readTrace({ space, task, kinds: STOPS })));
  return traces.flatMap((trace) => trace.entries);
}

export async function timeline({ space, query, refresh }, status) {
  const task = status.id;
  const [, kinds] = FILTERS.get(query.show ?? "") ?? FILTERS.get("");
  const [onlyStops, isLatest] = [query.show === "stops", !query.before && !query.after];
  const bounds = query.after ? { after_sequence: query.after } : { before_sequence: query.before, newest_first: true };
  const [trace, stops, beneath] = await Promise.all([
    readTrace({ space, task, kinds, page_size: PAGE, ...bounds }),
    readTrace({ space, task, kinds: STOPS }),
    onlyStops && isLatest ? stopsBeneath(space, status) : [],
  ]);
  const own = query.after ? trace.entries : trace.entries.reverse();
  const entries = beneath.length ? [...own, ...beneath].sort((a, b) => a.at - b.at) : own;
  const context = {
    task,
    onlyStops,
    shown: new Set(onlyStops ? [] : own.map((entry) => entry.sequence)),
    evidence: new Set(stops.entries.flatMap((stop) => stop.details.entries ?? []).map(String)),
  };
  const filters = [...FILTERS].map(([name, [title]]) => [
    title,
    here({ show: name, before: "", after: "" }),
    name === (query.show ?? ""),
  ]);
  const list = h(
    "ol.timeline",
    entries.map((entry) => row(entry, context)),
  );
  // Reversed, so that it starts at its end and stays there as entries arrive.
  const frame = { key: JSON.stringify([query.show, query.before, query.after]), class: !query.after && "from-end" };
  const follow = () => {
    document.querySelector(".from-end").scrollTop = 0;
    getSelection().removeAllRanges();
    refresh();
  };
  const whole = card(
    "Timeline",
    switcher("Entries to show", filters),
    trace.dropped !== "0" &&
      h("p.note", `${count(trace.dropped)} older entries are no longer kept. Spending and stops still count them.`),
    onlyStops &&
      status.stops.some((stop) => stop.descendants.length >= MOST_DESCENDANTS) &&
      h(
        "p.note",
        `Each rule’s stops are shown for ${MOST_DESCENDANTS} descendants. The tree leads to those of the rest.`,
      ),
    entries.length
      ? h("div.scroller", { ...frame, tabindex: 0, role: "log", "aria-label": "Timeline" }, list)
      : empty("No such entries"),
    h("button.follow.primary", { onclick: follow }, "Show the newest"),
    pages(query, trace, own),
  );
  whole.toggleAttribute("data-holds", isLatest);
  return whole;
}

function pages(query, trace, entries) {
  const [first, last] = [entries[0]?.sequence, entries.at(-1)?.sequence];
  const hasOlder = query.after ? Number(query.after) > 0 : trace.more;
  const hasNewer = query.after ? trace.more : query.before;
  return pager(first ? `Entries ${count(first)}–${count(last)} of ${count(trace.total)}` : "", [
    ["Oldest", hasOlder && here({ before: "", after: "0" })],
    ["Older", hasOlder && first && here({ before: first, after: "" })],
    ["Newer", hasNewer && last && here({ before: "", after: last })],
    ["Latest", (query.before || query.after) && here({ before: "", after: "" })],
  ]);
}

function row(entry, context) {
  const isEvidence = entry.task === context.task && context.evidence.has(entry.sequence);
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(entry.kind));
  const isTalk = ["chat", "tool_call", "tool_result"].includes(entry.kind);
  return h(
    "li",
    {
      key: `${entry.sequence} ${entry.task}`,
      class: [isTalk ? entry.kind : "event", tone, isEvidence && "evidence"].filter(Boolean).join(" "),
    },
    time(entry.at),
    h("div", isTalk ? talk(entry, isEvidence) : event(entry, tone, context)),
  );
}

function talk({ kind, agent, text, details }, isEvidence) {
  const isCut = details.bytes > new TextEncoder().encode(text).length;
  return [
    h(
      "div.line",
      kind === "tool_result" ? route(details.to, agent) : route(agent, details.to),
      kind !== "chat" && badge(words(kind)),
      isEvidence && badge("loop evidence", "warn"),
      details.tokens > 0 && h("span.aside", plural(details.tokens, "token")),
    ),
    h("p.said", text, isCut && h("span.muted", ` … (the start of ${count(details.bytes)} bytes)`)),
  ];
}

function event({ kind, agent, text, details, task, sequence }, tone, context) {
  // A loop's messages are marked where they stand, if they are all on this page. The refused one stands nowhere else.
  const isMarked = details.entries?.every((it) => context.shown.has(String(it)));
  const unseen = details.evidence?.slice(isMarked ? details.entries.length : 0) ?? [];
  const inPlace = address(["task", task], { before: BigInt(sequence) + 1n });
  return [
    h(
      "div.line",
      badge(details.reason ? `${words(kind)}: ${words(details.reason)}` : words(kind), tone),
      task !== context.task && taskLink(task),
      !text.includes(agent) && h("b", agent),
      text !== kind && h("span.what", details.child ? taskLink(details.child) : text),
    ),
    details.count > 0 && h("p.muted", pattern(details)),
    details.tried && rulesTried(details.tried),
    details.limit && limitReached(details.limit),
    unseen.length > 0 && quotes(unseen, kind === "stop" && agent !== ""),
    details.cycle && waitGraph([], details.cycle, kind === "would_stop"),
    context.onlyStops && STOPS.includes(kind) && h("a.onward", { href: inPlace }, "See it in the timeline"),
  ];
}
