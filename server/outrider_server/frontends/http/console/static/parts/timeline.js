// A task's messages, tool calls and decisions, a page at a time.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, words } from "../lib/format.js";
import { here } from "../lib/route.js";
import { badge, card, empty, pager, switcher, taskLink, time } from "./common.js";
import { limitReached, pattern, quotes, route, rulesTried } from "./grounds.js";
import { waitGraph } from "./waits.js";

const PAGE = 100;
const STOPS = ["stop", "would_stop"];
const FILTERS = new Map([
  ["", ["All", []]],
  ["messages", ["Messages", ["chat"]]],
  ["tools", ["Tools", ["tool_call", "tool_result"]]],
  ["decisions", ["Decisions", ["decision", "step_done", "resolved", "passed_on", "retried", "fallback"]]],
  ["stops", ["Stops", [...STOPS, "warning", "suspended"]]],
]);
const TONES = {
  bad: ["stop", "attempt_failed", "breaker_opened", "dead_letter"],
  warn: ["would_stop", "warning", "suspended", "escalated", "unanswered", "overrun", "hold_expired", "lock_broken"],
  good: ["resolved", "done", "step_done"],
  info: ["decision", "limits_raised", "retried"],
};

/** The trace's reply, with each entry's `details` parsed. Users' values are text within those, so none is rounded. */
export async function readTrace(request) {
  const reply = await ask("GetTrace", request);
  for (const entry of reply.entries) entry.details = JSON.parse(entry.details_json);
  return reply;
}

export async function timeline({ space, query }, task) {
  const [, kinds] = FILTERS.get(query.show ?? "") ?? FILTERS.get("");
  const bounds = query.after ? { after_sequence: query.after } : { before_sequence: query.before, newest_first: true };
  const [trace, stops] = await Promise.all([
    readTrace({ space, task, kinds, page_size: PAGE, ...bounds }),
    readTrace({ space, task, kinds: STOPS }),
  ]);
  const entries = query.after ? trace.entries : trace.entries.reverse();
  const evidence = new Set(stops.entries.flatMap((stop) => stop.details.entries ?? []).map(String));
  const filters = [...FILTERS].map(([name, [title]]) => [
    title,
    here({ show: name, before: "", after: "" }),
    name === (query.show ?? ""),
  ]);
  const list = h(
    "ol.timeline",
    entries.map((entry) => row(entry, evidence.has(entry.sequence))),
  );
  // Reversed, so that it starts at its end and stays there as entries arrive.
  const frame = { key: JSON.stringify([query.show, query.before, query.after]), class: !query.after && "from-end" };
  return card(
    "Timeline",
    switcher("Entries to show", filters),
    trace.dropped !== "0" &&
      h("p.note", `${count(trace.dropped)} older entries are no longer kept. Spending and stops still count them.`),
    entries.length
      ? h("div.scroller", { ...frame, tabindex: 0, role: "log", "aria-label": "Timeline" }, list)
      : empty("No such entries"),
    pages(query, trace, entries),
  );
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

function row(entry, isEvidence) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(entry.kind));
  const isTalk = ["chat", "tool_call", "tool_result"].includes(entry.kind);
  return h(
    "li",
    {
      key: entry.sequence,
      class: [isTalk ? entry.kind : "event", tone, isEvidence && "evidence"].filter(Boolean).join(" "),
    },
    time(entry.at),
    h("div", isTalk ? talk(entry, isEvidence) : event(entry, tone)),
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

function event({ kind, agent, text, details }, tone) {
  // The loop's other messages are marked where they stand. The refused one stands nowhere else.
  const unseen = details.evidence?.slice(details.entries?.length ?? 0) ?? [];
  return [
    h(
      "div.line",
      badge(details.reason ? `${words(kind)}: ${words(details.reason)}` : words(kind), tone),
      !text.includes(agent) && h("b", agent),
      text !== kind && h("span.what", details.child ? taskLink(details.child) : text),
    ),
    details.count > 0 && h("p.muted", pattern(details)),
    details.tried && rulesTried(details.tried),
    details.limit && limitReached(details.limit),
    unseen.length > 0 && quotes(unseen, kind === "stop" && agent !== ""),
    details.cycle && waitGraph([], details.cycle, kind === "would_stop"),
  ];
}
