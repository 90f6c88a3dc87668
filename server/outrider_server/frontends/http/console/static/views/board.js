// A board, the space's or a task's: its values and their history, its locks, and who waits for whom.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, named, plural } from "../lib/format.js";
import { here } from "../lib/route.js";
import { badge, card, empty, heading, pager, switcher, table, taskLink, time } from "../parts/common.js";
import { queryBox } from "../parts/filters.js";
import { readTrace } from "../parts/timeline.js";
import { changeOf, preview, valueOf } from "../parts/values.js";
import { cycleInWords, waitGraph } from "../parts/waits.js";

const PAGE = 50;
const MOST_VERSIONS = 20;
const MOST_WAITERS = 8;

const inTask = (agent, task) => h("span.what", named(agent), task && [" in ", taskLink(task)]);

export async function board(page) {
  return [
    heading("Board and locks", "The space’s own board, and every wait in the space. A task’s board is on its page."),
    await boardOf(page, ""),
  ];
}

export async function boardOf(page, task) {
  const [entries, versions, locks, waits] = await Promise.all(
    [values, history, leases, waiting].map((part) => part(page, task)),
  );
  return h("div.columns.even", h("div.stack", entries, versions), h("div.stack", locks, waits));
}

async function values({ space, query }, task) {
  const { entries, more } = await ask("ListEntries", {
    space,
    task,
    prefix: query.prefix,
    after_key: query.from,
    with_deleted: Boolean(query.deleted),
    page_size: PAGE,
  });
  const row = (entry) => [
    entry.key,
    [
      h("a.name", { href: here({ key: entry.key, older: "", whole: "" }) }, entry.key),
      entry.deleted ? badge("deleted", "bad") : h("code.clipped", preview(entry)),
      inTask(entry.writer, entry.writer_task),
      time(entry.written_at),
    ],
    entry.key === query.key && "chosen",
  ];
  const keys = [
    ["Present", here({ deleted: "" }), !query.deleted],
    ["With deleted", here({ deleted: "yes" }), Boolean(query.deleted)],
  ];
  return card(
    "Values",
    [switcher("Keys to list", keys), queryBox("Key prefix", "prefix", query.prefix)],
    entries.length
      ? h(
          "div.scroller.short",
          table(["Key", ["Value", "fill"], ["Writer", "whole wide-only"], ["Written", "number"]], entries.map(row)),
        )
      : empty(query.prefix ? "No key starts with that" : "This board is empty"),
    (more || query.from) &&
      pager(plural(entries.length, "key"), [
        ["First", query.from && here({ from: "" })],
        ["Next", more && here({ from: entries.at(-1).key })],
      ]),
  );
}

async function history({ space, query, state }, task) {
  const { key, older } = query;
  if (!key) return null;
  let { entries, more } = await ask("GetHistory", { space, task, key, before_version: older });
  // A change takes two versions, and a reply may have room for only one.
  if (more && entries.length === 1) {
    const next = await ask("GetHistory", { space, task, key, before_version: entries[0].version });
    [entries, more] = [entries.concat(next.entries), next.more];
  }
  more ||= entries.length > MOST_VERSIONS;
  entries = entries.slice(0, MOST_VERSIONS);
  const shown = more ? entries.slice(0, -1) : entries;
  // Versions never change, so they are compared again only when there are new ones.
  const signature = JSON.stringify([location.hash, entries.map((entry) => entry.version)]);
  if (state.signature !== signature) {
    const wholeHref = (which) => query.whole !== which && here({ whole: which });
    const changes = shown.map((entry, index) => {
      const [earlier, href] = [entries[index + 1], wholeHref(entry.version)];
      return earlier ? changeOf(earlier, entry, href) : valueOf(entry, href);
    });
    Object.assign(state, { signature, changes, present: valueOf(entries[0], wholeHref("now")) });
  }
  const version = (entry, index) =>
    h(
      "li",
      { key: entry.version },
      h(
        "div.line",
        h("b", `Version ${entry.version}`),
        h("span", "by ", inTask(entry.writer, entry.writer_task)),
        entry.deleted && badge("deleted", "bad"),
        !entries[index + 1] && badge("oldest kept"),
        entry.expires_in > 0 && index === 0 && badge(`expires in ${duration(entry.expires_in)}`),
        h("span.aside", time(entry.written_at)),
      ),
      state.changes[index].cloneNode(true),
    );
  const hasPresent = !older && entries.length > 1 && !entries[0].deleted;
  return card(
    "History",
    h("code", key),
    entries.length
      ? h(
          "ol.versions",
          hasPresent && h("li", { key: "now" }, h("div.line", h("b", "Present value")), state.present.cloneNode(true)),
          shown.map(version),
        )
      : empty("No version of this key is kept"),
    (more || older) &&
      pager("", [
        ["Newest", older && here({ older: "" })],
        ["Older", more && here({ older: shown.at(-1).version })],
      ]),
  );
}

async function leases({ space, query }, task) {
  const { locks, more } = await ask("ListLocks", { space, task, after_key: query.lock, page_size: PAGE });
  const queue = ({ waiters, waiter_tasks: tasks }) => {
    if (waiters.length === 0) return h("span.muted", "none");
    const rest = waiters.length - MOST_WAITERS;
    const first = waiters
      .slice(0, MOST_WAITERS)
      .map((agent, index) => [index > 0 && ", ", inTask(agent, tasks[index])]);
    return [first, rest > 0 && ` and ${count(rest)} more`];
  };
  const row = (lock) => [
    `${lock.prefix} ${lock.key}`,
    [
      [
        h("code", lock.key),
        lock.prefix && h("small", "and every key under it"),
        h("small.wide-only", `token ${lock.token}`),
      ],
      h("b", inTask(lock.holder, lock.holder_task)),
      queue(lock),
      duration(lock.expires_in),
    ],
  ];
  return card(
    "Locks",
    null,
    locks.length
      ? table(["Key", "Holder", "Waiters", ["Lapses in", "number"]], locks.map(row))
      : empty("No lock is held on this board"),
    (more || query.lock) &&
      pager("", [
        ["First", query.lock && here({ lock: "" })],
        ["Next", more && here({ lock: locks.at(-1).key })],
      ]),
  );
}

/** The sidecar remembers its last few refused cycles until it restarts. A task's trace keeps its own for good. */
async function refusedCycles(space, task, remembered) {
  if (remembered.length || !task) return remembered;
  const { entries } = await readTrace({ space, task, kinds: ["stop", "would_stop"], newest_first: true });
  return entries
    .filter((entry) => entry.details.cycle)
    .map(({ at, kind, details }) => ({ at, cycle: details.cycle, shadow: kind === "would_stop" }));
}

async function waiting({ space, query }, task) {
  const { waits, total, refused } = await ask("ListWaits", { space, task, page_size: PAGE });
  const cycles = await refusedCycles(space, task, refused);
  const marked = cycles.find((found) => String(found.at) === query.cycle) ?? cycles[0];
  const row = (found) => {
    const [first] = found.cycle;
    const agents = h("a", { href: here({ cycle: found.at }) }, cycleInWords(found.cycle));
    const link = h("div.line", agents, found.shadow && badge("shadow"));
    return [
      `${found.at} ${first.agent}`,
      [link, first.task ? taskLink(first.task) : h("span.muted", "none"), time(found.at)],
      found === marked && "chosen",
    ];
  };
  return card(
    "Wait-for graph",
    h("span.aside", `${count(total)} waiting now`),
    waits.length || marked
      ? waitGraph(waits, marked?.cycle, marked?.shadow)
      : empty("Nobody is waiting", "Waits for locks, replies and child tasks appear here."),
    marked && h("p.note", "Red is the cycle as it stood when its dashed wait was refused. Grey is other waiting, now."),
    marked && table(["Refused cycle", "Task", ["When", "number"]], cycles.map(row)),
  );
}
