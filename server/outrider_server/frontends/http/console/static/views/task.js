import { statusOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { AMOUNTS, sentence, words } from "../lib/format.js";
import { address } from "../lib/route.js";
import { labelChips, meter, stateBadge, switcher, taskLink, time } from "../parts/common.js";
import { spending } from "../parts/spending.js";
import { timeline } from "../parts/timeline.js";
import { tree } from "../parts/tree.js";
import { boardOf } from "./board.js";
import { workflow } from "./workflow.js";

export async function task(page) {
  const [id, tab = "story"] = page.parts;
  const status = await statusOf(page.space, id);
  const tabs = [["story", "Story"], status.workflow && ["workflow", "Workflow"], ["board", "Board and locks"]].filter(
    Boolean,
  );
  const body = await (tab === "workflow"
    ? workflow(page, status)
    : tab === "board"
      ? boardOf(page, id)
      : story(page, status));
  return [
    title(status),
    callout(status),
    h(
      "dl.totals",
      Object.keys(AMOUNTS).map((name) => total(status, name)),
    ),
    switcher(
      "About this task",
      tabs.map(([name, text]) => [text, address(["task", id, name]), name === tab]),
      "tabs",
    ),
    h("div", { key: tab }, body),
  ];
}

async function story(page, status) {
  const [entries, [budget, cost], family] = await Promise.all([
    timeline(page, status.id),
    spending(page, status),
    tree(page, status),
  ]);
  return h("div.columns", entries, h("div.stack", budget, family, cost));
}

function title(status) {
  const names = status.id.split("/");
  const ancestors = names
    .slice(0, -1)
    .map((name, depth) => [taskLink(names.slice(0, depth + 1).join("/"), name), " / "]);
  return h(
    "div.heading",
    h("nav.crumbs", { "aria-label": "Ancestors" }, h("a", { href: address(["tasks"]) }, "Tasks"), " / ", ancestors),
    h(
      "div.line",
      h("h1", names.at(-1)),
      stateBadge(status.state),
      labelChips(status.labels),
      h("span.aside", "Opened ", time(status.opened_at), ` · profile ${status.profile}`),
    ),
  );
}

function callout({ id, state, note }) {
  if (words(state) !== "suspended") return note && h("p.callout", sentence(note));
  return h(
    "div.callout.warn",
    h("span", h("b", "Suspended: "), note),
    h("a.button.primary", { href: address(["escalations", id]) }, "Decide"),
  );
}

function total({ spent, limits, held }, name) {
  const { title, format } = AMOUNTS[name];
  const limit = limits[name];
  const rest = [
    limit === undefined ? "" : ` of ${format(limit)}`,
    Number(held[name]) > 0 && ` · ${format(held[name])} held`,
  ];
  return h(
    "div",
    h("dt", title),
    h("dd", h("b", format(spent[name])), h("span.muted", rest), limit !== undefined && meter(spent[name], limit)),
  );
}
