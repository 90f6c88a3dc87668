// Pausing, cancelling and purging the tasks that have some labels.

import { ask } from "../lib/api.js";
import { h, submitting } from "../lib/dom.js";
import { count, isFinished, plural } from "../lib/format.js";
import { address } from "../lib/route.js";
import { findAllTasks, findTasks } from "../lib/search.js";
import { labelsIn } from "../lib/typed.js";
import { act, askPatiently, outcome } from "../parts/actions.js";
import { empty, field, heading, stateBadge, taskLink } from "../parts/common.js";
import { queryBox, unlessMistaken } from "../parts/filters.js";

const MOST_NAMED = 8;
// What cannot be undone, and is therefore asked about first.
const FINAL = {
  Cancel: {
    effect: "Ends the unfinished tasks and their descendants.",
    kind: "unfinished task",
    touches: (task) => !isFinished(task),
    warning: "Their work stops for good. So does that of any task that opens with these labels before you answer.",
    async run(request, { note }) {
      const reply = await askPatiently("CancelTask", { ...request, note: note || "cancelled by a person" });
      return `Cancelled ${plural(reply.count, "task")}.`;
    },
  },
  Purge: {
    effect: "Removes the content of the finished tasks. Their ids and totals stay.",
    kind: "finished task",
    touches: isFinished,
    warning: "Their boards, messages and traces are removed for good. Backups made before now still hold them.",
    async run(request, fields) {
      const reply = await askPatiently("PurgeTask", { ...request, remove_labels: "remove_labels" in fields });
      const left = reply.unfinished > 0 ? ` It left ${plural(reply.unfinished, "unfinished task")}; cancel first.` : "";
      return `Purged ${plural(reply.count, "task")}.${left}`;
    },
  },
};

export async function controls(page) {
  return [
    heading("Controls", "Pause, cancel or purge the tasks of this space that have some labels, such as a customer’s."),
    h(
      "section.card.narrow",
      h("div.filters", queryBox("Labels", "label", page.query.label, "customer=acme")),
      await unlessMistaken(() => choices(page, { space: page.space, labels: labelsIn(page.query.label) })),
    ),
  ];
}

async function choices(page, request) {
  if (Object.keys(request.labels).length === 0) return empty("Name a label", "A task must have all that you name.");
  const [newest, more] = await findTasks(request, MOST_NAMED);
  const { question } = page.state;
  const pause = async ({ note }) => {
    await ask("Pause", { ...request, note });
    return "Paused. Calls in flight can still settle.";
  };
  const offer = ([verb, { effect }]) =>
    h("div.offer", h("p", effect), h("button", { onclick: () => pose(page, request, verb) }, `${verb}…`));
  return h(
    "div.padded",
    newest.length
      ? [h("h2", "Newest tasks with these labels"), list(newest)]
      : h("p.callout.warn", `No ${more ? "recent " : ""}task of this space has these labels. Check their spelling.`),
    more && h("a", { href: address(["tasks"], { label: page.query.label }) }, "See them all"),
    h(
      "form.offer",
      { onsubmit: submitting((fields) => act(page, "controls", () => pause(fields))) },
      h("p", "Holds the tasks, and any that open later: nothing new is reserved, sent or claimed."),
      h("input", { name: "note", placeholder: "Why", "aria-label": "Note", autocomplete: "off" }),
      h("button", "Pause"),
    ),
    Object.entries(FINAL).map(offer),
    question?.hash === location.hash && confirmation(page, question),
    outcome(page, "controls"),
  );
}

const list = (tasks) =>
  h(
    "ul.named",
    tasks.map((task) => h("li.line", { key: task.id }, taskLink(task.id), stateBadge(task))),
  );

/** Counts what the action would touch, however many pages that takes, and then asks. */
function pose(page, request, verb) {
  const { hash } = location;
  page.state.question = null;
  return act(page, "controls", async () => {
    const tasks = (await findAllTasks(request)).filter(FINAL[verb].touches);
    page.state.question = { hash, request, verb, tasks };
  });
}

function confirmation(page, { request, verb, tasks }) {
  const { kind, warning, run } = FINAL[verb];
  const descendants = tasks.reduce((total, task) => total + task.descendants, 0);
  const labels = Object.entries(request.labels).map((pair) => pair.join("="));
  const title = [
    `${verb} ${plural(tasks.length, kind)}`,
    descendants > 0 && `and ${plural(descendants, "descendant")}`,
    `labelled ${labels.join(" and ")} in space “${request.space}”?`,
  ].filter(Boolean);
  const answer = (fields) => {
    page.state.question = null;
    return fields ? act(page, "controls", () => run(request, fields)) : page.refresh();
  };
  return h(
    "form.question.bad",
    { key: verb, role: "alertdialog", "aria-label": `${verb} these tasks?`, onsubmit: submitting(answer) },
    h("b", title.join(" ")),
    list(tasks.slice(0, MOST_NAMED)),
    tasks.length > MOST_NAMED && h("p.muted", `And ${count(tasks.length - MOST_NAMED)} more.`),
    h("p", warning),
    verb === "Purge"
      ? h(
          "label",
          h("input", { type: "checkbox", name: "remove_labels" }),
          " Remove their labels too, also from the usage",
        )
      : field("Reason", h("input", { name: "note", autocomplete: "off" })),
    h(
      "div.line",
      h("button", { type: "button", autofocus: true, onclick: () => answer(null) }, "Leave them"),
      h("button.danger", `${verb} them`),
    ),
  );
}
