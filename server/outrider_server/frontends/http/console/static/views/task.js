import { decidesAsPerson } from "../decide/listing.js";
import { statusOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { AMOUNTS, count, duration, sentence, words } from "../lib/format.js";
import { NoSuchPage, address } from "../lib/route.js";
import { findTasks } from "../lib/search.js";
import { may } from "../lib/session.js";
import { tighterBound } from "../parts/bounds.js";
import { badge, labelChips, meter, stateBadge, stopLinks, switcher, taskLink, time } from "../parts/common.js";
import { spending } from "../parts/spending.js";
import { timeline } from "../parts/timeline.js";
import { tree } from "../parts/tree.js";
import { boardOf } from "./board.js";
import { limits } from "./limits.js";
import { mail } from "./mail.js";
import { workflow } from "./workflow.js";

const MOST_NAMED = 5;
const TABS = new Map([
  ["story", ["Story", story]],
  ["workflow", ["Workflow", workflow]],
  ["board", ["Board and locks", (page, status) => boardOf(page, status.id)]],
  ["mail", ["Mail", mail]],
  ["limits", ["Limits", limits]],
]);

export async function task(page) {
  const [id, tab] = [page.parts[0], page.parts[1] || "story"];
  if (!id || !TABS.has(tab)) throw new NoSuchPage();
  const status = await statusOf(page.space, id);
  const above = [...id.matchAll("/")].map((slash) => id.slice(0, slash.index));
  const ancestors = await Promise.all(above.map((ancestor) => statusOf(page.space, ancestor)));
  const [, view] = TABS.get(tab);
  const [body, below] = await Promise.all([view(page, status, ancestors), suspendedBelow(page.space, status)]);
  const tabs = [...TABS].filter(([name]) => name !== "workflow" || status.workflow);
  return [
    title(status, ancestors),
    callout(status),
    below,
    h(
      "dl.totals",
      Object.keys(AMOUNTS).map((name) => total(status, name, tighterBound(status, ancestors, name))),
    ),
    switcher(
      "About this task",
      tabs.map(([name, [text]]) => [text, address(["task", id, name]), name === tab]),
      "tabs",
    ),
    h("div", { key: tab }, body),
  ];
}

async function story(page, status, ancestors) {
  const [entries, [budget, cost], family] = await Promise.all([
    timeline(page, status),
    spending(page, status, ancestors),
    tree(page, status, ancestors[0] ?? status),
  ]);
  return h("div.columns", entries, h("div.stack", budget, family, cost));
}

const lastName = (id) => id.split("/").at(-1);

function title(status, ancestors) {
  const crumbs = ancestors.map(({ id }) => [taskLink(id, lastName(id)), " / "]);
  return h(
    "div.heading",
    h("nav.crumbs", { "aria-label": "Ancestors" }, h("a", { href: address(["tasks"]) }, "Tasks"), " / ", crumbs),
    h(
      "div.line",
      h("h1", lastName(status.id)),
      stateBadge(status),
      status.pauses.length > 0 && h("span", { title: status.pauses.join("\n") }, badge("paused", "warn")),
      stopLinks(status),
      labelChips(status.labels),
      h("span.aside", "Opened ", time(status.opened_at), ` · profile ${status.profile}`),
    ),
  );
}

function callout({ id, state, note, escalation, awaits_approval: isAsking, delay_ends_in: delay }) {
  const waiting = (tone, title, text, verb) =>
    h(
      "div.callout",
      { class: tone },
      h("span", h("b", `${title}: `), text),
      verb && h("a.button.primary", { href: address(["escalations", id, escalation]) }, verb),
    );
  if (isAsking) return waiting("info", "Awaits approval", note, decidesAsPerson() && "Answer");
  if (words(state) === "suspended") return waiting("warn", "Suspended", note, may("Resolve") && "Decide");
  if (delay !== undefined) return waiting("info", "Waits as planned", `it goes on in ${duration(Math.max(delay, 0))}`);
  return note && h("p.callout", sentence(note));
}

async function suspendedBelow(space, { id, suspended_descendants: all }) {
  if (!all) return null;
  const [found] = await findTasks({ space, task: id, state: "TASK_STATE_SUSPENDED" }, MOST_NAMED);
  const view = may("Resolve") ? "escalations" : "task";
  const link = (it, index) => [index > 0 && ", ", h("a.name", { href: address([view, it.id]) }, it.id)];
  const rest = all > found.length && ` and ${count(all - found.length)} more`;
  return h("p.callout.warn", { key: "below" }, h("span", h("b", "Suspended beneath it: "), found.map(link), rest));
}

function total({ spent, limits: own, held }, name, bound) {
  const { title, format } = AMOUNTS[name];
  const limit = own[name];
  const rest = [
    limit === undefined ? "" : ` of ${format(limit)}`,
    Number(held[name]) > 0 && ` · ${format(held[name])} held`,
  ];
  return h(
    "div",
    h("dt", title),
    h(
      "dd",
      h("b", format(spent[name])),
      h("span.muted", rest),
      limit !== undefined && meter(spent[name], limit),
      bound && h("small", bound),
    ),
  );
}
