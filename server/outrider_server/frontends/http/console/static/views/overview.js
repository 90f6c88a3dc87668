// What needs a person, across spaces. Each concern links to where it is dealt with.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, sentence, words } from "../lib/format.js";
import { addressIfAllowed } from "../lib/pages.js";
import { address, here } from "../lib/route.js";
import { badge, empty, heading, meter, slicePager, switcher, table } from "../parts/common.js";

const GRAVE = ["unreachable", "escalation", "no_worker"];
const COLUMNS = ["What", ["Where and why", "concern"], ["How long", "number wide-only"], ["Remedy", "number"]];

/** The link's text, and its page within the concern's space. */
function remedy({ kind, task, escalation, count: unlisted }) {
  if (kind === "escalation" || kind === "approval")
    return task
      ? [kind === "approval" ? "Answer" : "Decide", ["escalations", task, escalation]]
      : ["See all", ["escalations"]];
  if (kind === "budget") return task ? ["Change limits", ["task", task, "limits"]] : ["See budgets", ["budgets"]];
  if (kind === "long_wait") return ["See waits", task ? ["task", task, "board"] : ["board"]];
  if (kind === "pause") return ["See pauses", ["controls"]];
  if (kind === "no_worker" && !unlisted) return ["See workflow", ["task", task, "workflow"]];
  if (kind === "dead_letters" && !unlisted) return ["See mail", ["task", task, "mail"]];
  return task ? ["See task", ["task", task]] : ["See tasks", ["tasks"]];
}

export async function overview({ query }) {
  const { concerns } = await ask("GetStatus", { with_concerns: true });
  const kinds = Map.groupBy(concerns, (concern) => concern.kind);
  const choice = (title, kind, own) => [
    `${title} ${count(own.reduce((total, concern) => total + (concern.count || 1), 0))}`,
    here({ kind, offset: "" }),
    kind === (query.kind ?? ""),
  ];
  const choices = [
    choice("All", "", concerns),
    ...[...kinds].map(([kind, own]) => choice(sentence(words(kind)), kind, own)),
  ];
  const [shown, pages] = slicePager(query, query.kind ? (kinds.get(query.kind) ?? []) : concerns, "row");
  const nothing = concerns.length
    ? empty("Nothing of that kind needs attention")
    : empty("Nothing is stuck, paused or nearly used up", h("a", { href: address(["spaces"]) }, "See the spaces"));
  return [
    heading("Overview", "What is stuck, paused or nearly used up in all spaces, the gravest kind first."),
    h(
      "section.card.concerns",
      concerns.length > 0 && h("header", switcher("Kind", choices)),
      shown.length ? table(COLUMNS, shown.map(row)) : nothing,
      pages,
    ),
  ];
}

function row(concern) {
  const { kind, space, task, subject, message, since, used_share: used } = concern;
  const [text, segments] = remedy(concern);
  const href = space && addressIfAllowed(segments, space);
  const where = h(
    "div.line",
    space && h("a.chip", { href: addressIfAllowed(["tasks"], space) }, space),
    task && h("a.name", { href: addressIfAllowed(["task", task], space) }, task),
  );
  const cells = [
    badge(words(kind), kind === "approval" ? "info" : GRAVE.includes(kind) || used >= 1 ? "bad" : "warn"),
    [where, h("p.what", message), used > 0 && meter(used, 1)],
    since > 0 && h("span.muted", `for ${duration(Math.max(Date.now() / 1000 - since, 0))}`),
    href && h("a.button", { href }, text),
  ];
  return [JSON.stringify([kind, space, task, subject]), cells];
}
