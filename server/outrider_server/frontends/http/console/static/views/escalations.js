// What awaits a decision in a space. Approvals are planned, so they are listed apart from failures.

import { atTheDeadline, deadline, holder } from "../decide/evidence.js";
import { listApprovals, listFailures } from "../decide/listing.js";
import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, shortened, words } from "../lib/format.js";
import { address, here } from "../lib/route.js";
import { may } from "../lib/session.js";
import { badge, card, empty, heading, pager, table, time } from "../parts/common.js";
import { escalation } from "./escalation.js";

const PAGE = 50;
const LONGEST_CAUSE = 300;
const TIMES = [
  ["Since", "number wide-only"],
  ["Deadline", "number"],
];
const FAILURE_COLUMNS = ["Task", "Reason", ["Cause", "fill wide-only"], ["With", "whole wide-only"], ...TIMES];
const APPROVAL_COLUMNS = ["Task", "Question", ["Default", "wide-only"], ...TIMES];

export function escalations(page) {
  if (!may("ListEscalations")) throw new Failure(403, "only an arbiter’s or a supervisor’s token sees escalations");
  return page.parts[0] ? escalation(page) : all(page);
}

const row = (found, cells) => [
  found.id,
  [
    h("a.name", { href: address(["escalations", found.task, found.id]) }, found.task),
    ...cells,
    time(found.opened_at),
    deadline(found),
  ],
];

const approvalRow = (found) =>
  row(found, [h("span.what", shortened(found.cause.message, LONGEST_CAUSE)), atTheDeadline(found)]);

const failureRow = (found) =>
  row(found, [
    badge(words(found.cause.reason), "bad"),
    h("span.what.clipped", shortened(found.cause.message, LONGEST_CAUSE)),
    holder(found),
  ]);

/** `cursor` is the name in the query that holds the last id of the page before. */
const pages = ({ escalations: shown, total, more }, noun, query, cursor) =>
  total > 0 &&
  pager(`${count(shown.length)} of ${plural(total, noun)}`, [
    ["First", query[cursor] && here({ [cursor]: "" })],
    ["Next", more && here({ [cursor]: shown.at(-1).id })],
  ]);

async function all({ space, query }) {
  const [approvals, failures] = await Promise.all([
    listApprovals(space, { after_id: query.asked, page_size: PAGE }),
    listFailures(space, { after_id: query.after, page_size: PAGE }),
  ]);
  return [
    heading("Escalations", "Tasks that await a decision, oldest first."),
    approvals.total > 0 &&
      card(
        "Approvals",
        null,
        table(APPROVAL_COLUMNS, approvals.escalations.map(approvalRow)),
        pages(approvals, "approval", query, "asked"),
      ),
    card(
      "Stopped tasks",
      null,
      failures.escalations.length
        ? table(FAILURE_COLUMNS, failures.escalations.map(failureRow))
        : empty("No stopped task awaits a decision", "A task that meets a limit or a loop appears here."),
      pages(failures, "escalation", query, "after"),
    ),
  ];
}
