import { ask, statusOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, plural, sentence, shortened, words } from "../lib/format.js";
import { address, here } from "../lib/route.js";
import {
  badge,
  card,
  empty,
  facts,
  heading,
  pager,
  stateBadge,
  switcher,
  table,
  taskLink,
  time,
} from "../parts/common.js";
import { decision } from "../parts/decision.js";
import { limitReached, pattern, quotes, rulesTried } from "../parts/grounds.js";
import { readTrace } from "../parts/timeline.js";
import { waitGraph } from "../parts/waits.js";
import { stagesOf } from "./workflow.js";

const PAGE = 50;
const URGENT_SECONDS = 120;
const COLUMNS = [
  "Task",
  "Reason",
  ["Cause", "fill wide-only"],
  ["With", "whole wide-only"],
  ["Since", "number wide-only"],
  ["Deadline", "number"],
];

/** An arbiter's token must say which of its agents is deciding. Any other decides as a person. */
const arbiters = (grant) => (grant?.role === "arbiter" ? grant.agents.filter((name) => !name.includes("*")) : []);
const deciding = ({ grant, query }) => query.as ?? arbiters(grant)[0];

export const listEscalations = (page, request) =>
  ask("ListEscalations", { space: page.space, agent: deciding(page), ...request });

export const escalations = (page) => (page.parts[0] ? one(page) : all(page));

const holder = ({ arbiter }) => (arbiter ? `arbiter ${arbiter}` : "a person");

function deadline({ expires_in: left }) {
  if (left === undefined) return h("span.muted", "none");
  return h("span", { class: left < URGENT_SECONDS && "urgent" }, `in ${duration(left)}`);
}

async function all(page) {
  const { after, as } = page.query;
  const listed = await listEscalations(page, { after_id: after, page_size: PAGE });
  const names = arbiters(page.grant);
  const row = (found) => [
    found.id,
    [
      h("a.name", { href: address(["escalations", found.task, found.id], { as }) }, found.task),
      badge(words(found.cause.reason), "bad"),
      h("span.what.clipped", shortened(found.cause.message, 300)),
      holder(found),
      time(found.opened_at),
      deadline(found),
    ],
  ];
  return [
    heading("Escalations", "Suspended tasks that await a decision, oldest first."),
    h(
      "section.card",
      names.length > 1 &&
        h(
          "header",
          switcher(
            "Arbiter",
            names.map((name) => [name, here({ as: name, after: "" }), name === deciding(page)]),
          ),
        ),
      listed.escalations.length
        ? table(COLUMNS, listed.escalations.map(row))
        : empty("Nothing awaits a decision", "A task that meets a limit or a loop appears here."),
      listed.total > 0 &&
        pager(`${count(listed.escalations.length)} of ${plural(listed.total, "escalation")}`, [
          ["First", after && here({ after: "" })],
          ["Next", listed.more && here({ after: listed.escalations.at(-1).id })],
        ]),
    ),
  ];
}

async function one(page) {
  const { space, state } = page;
  const [task, linkedId] = page.parts;
  const [status, listed] = await Promise.all([statusOf(space, task), listEscalations(page, { task })]);
  const [found] = listed.escalations;
  const top = h(
    "div.heading",
    h("nav.crumbs", { "aria-label": "Ancestors" }, h("a", { href: address(["escalations"]) }, "Escalations"), " /"),
    h("div.line", h("h1", task), stateBadge(status.state), h("span.aside", taskLink(task, "Open the task’s story"))),
  );
  // The page stays with the escalation that it first showed, so that nobody decides a newer one unseen.
  const id = linkedId ?? (state.id ??= found?.id);
  if (!found || found.id !== id) return [top, h("div.card", over(status, found))];
  const [flow, last] = await Promise.all([
    status.workflow && ask("GetWorkflow", { space, task }),
    readTrace({ space, task, kinds: ["decision"], newest_first: true, page_size: 1 }),
  ]);
  const form = decision({ ...page, agent: deciding(page) }, found, status, flow && stagesOf(flow));
  return [top, h("div.columns", evidence(found, last.entries[0]), form)];
}

function over(status, newer) {
  if (newer)
    return empty(
      "This escalation is over",
      h("a", { href: address(["escalations", newer.task, newer.id]) }, "The task has been suspended again"),
    );
  if (words(status.state) === "suspended") return empty("This escalation is with someone else");
  return empty("This escalation is over", [
    `The task is ${words(status.state)}${status.note && `: ${status.note}`}. `,
    status.stops.length > 0 && h("a", { href: address(["task", status.id], { show: "stops" }) }, "See the evidence"),
  ]);
}

function evidence(found, lastDecision) {
  const { cause } = found;
  const seen = cause.evidence;
  return card(
    "Evidence",
    badge(words(cause.reason), "bad"),
    h(
      "div.padded",
      h("p.cause", cause.message),
      facts([
        ["Deadline", deadline(found)],
        ["With", holder(found)],
        ["Since", time(found.opened_at)],
        ["Resumes left", count(found.resumes_left)],
        seen?.agents.length > 0 && ["Agents", seen.agents.join(", ")],
      ]),
      cause.limit && limitReached(cause.limit),
      seen?.count > 0 && h("p.muted", sentence(pattern(seen))),
      seen?.excerpts.length > 0 && quotes(seen.excerpts),
      cause.cycle.length > 0 && waitGraph([], cause.cycle),
      lastDecision && [h("h3", `Last decision: ${lastDecision.text}`), rulesTried(lastDecision.details.tried)],
    ),
  );
}
