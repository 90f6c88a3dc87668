// One escalation or approval: its grounds, beside the form that decides it.

import { approvalForm } from "../decide/approval-form.js";
import { closed } from "../decide/closed.js";
import { draftOf } from "../decide/draft.js";
import { evidence, question } from "../decide/evidence.js";
import { failureForm } from "../decide/failure-form.js";
import { listApprovals, listFailures } from "../decide/listing.js";
import { pursue } from "../decide/sending.js";
import { ask, statusOf } from "../lib/api.js";
import { h, live } from "../lib/dom.js";
import { address } from "../lib/route.js";
import { stateBadge, taskLink } from "../parts/common.js";
import { readTrace } from "../parts/timeline.js";
import { stagesOf } from "./workflow.js";

const MESSAGES_SEARCHED = 200;

export async function escalation(page) {
  const { space, state } = page;
  const [task, linkedId] = page.parts;
  const lists = await Promise.all([listFailures, listApprovals].map((list) => list(space, { task })));
  const [found] = lists.flatMap((list) => list.escalations);
  const status = await statusOf(space, task);
  // The page stays with the escalation that it first showed, so that nobody decides a newer one unseen.
  const id = linkedId ?? (state.id ??= found?.id);
  const draft = draftOf(space, status, id);
  pursue(page, draft);
  const top = h(
    "div.heading",
    h("nav.crumbs", { "aria-label": "Ancestors" }, h("a", { href: address(["escalations"]) }, "Escalations"), " /"),
    h("div.line", h("h1", task), stateBadge(status), h("span.aside", taskLink(task, "Open the task’s story"))),
  );
  const wasOpen = state.isOpen;
  state.isOpen = Boolean(found) && found.id === id;
  // A routine update would spare the form for as long as it has the focus.
  if (wasOpen && !state.isOpen) page.refresh();
  if (!state.isOpen) return [top, await closed(space, status, id, draft)];
  // A payload may be large, and a suspended task changes little, so this is read once.
  if (state.background?.id !== id)
    state.background = { id, ...(await (status.workflow ? ofWorkflow : ofConversation)(space, found)) };
  const facts = { ...state.background, escalation: found, status };
  const [grounds, form] = found.choices.length ? [question, approvalForm] : [evidence, failureForm];
  return [
    top,
    h(
      "div.columns",
      grounds(facts),
      live(id, () => form(page, facts, draft)),
    ),
  ];
}

async function ofWorkflow(space, { task }) {
  const [flow, { result_json: payload }, trace] = await Promise.all([
    ask("GetWorkflow", { space, task }),
    ask("GetTask", { space, task, with_result: true }),
    readTrace({ space, task, kinds: ["decision"], newest_first: true, page_size: 1 }),
  ]);
  const [last] = trace.entries;
  return { stages: stagesOf(flow), payload, lastDecision: last?.text, tried: last?.details.tried };
}

async function ofConversation(space, { task, cause }) {
  const [{ lines }, { entries }] = await Promise.all([
    ask("GetCost", { space, task }),
    readTrace({ space, task, kinds: ["chat"], newest_first: true, page_size: MESSAGES_SEARCHED }),
  ]);
  const names = [
    ...(cause.evidence?.agents ?? []),
    ...lines.filter((line) => line.task === task).map((line) => line.agent),
    ...entries.flatMap((entry) => [entry.agent, entry.details.to]),
  ];
  return { agents: [...new Set(names)].filter(Boolean).sort() };
}
