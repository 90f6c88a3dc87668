// The messages that wait in a task's mailboxes. Looking delivers none of them.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, shortened, words } from "../lib/format.js";
import { here } from "../lib/route.js";
import { badge, card, empty, pager, time } from "../parts/common.js";
import { queryBox } from "../parts/filters.js";
import { route } from "../parts/grounds.js";

const PAGE = 50;
const LONGEST_TEXT = 1000;
const TONES = { queued: "plain", delivered: "info", dead: "bad" };

export async function mail({ space, query }, status) {
  const offset = Number(query.offset ?? 0);
  const { messages, states, more } = await ask("ListMail", { space, task: status.id, recipient: query.to, offset });
  const shown = messages.slice(0, PAGE);
  const hasNext = more || messages.length > PAGE;
  return card(
    "Unacknowledged messages",
    queryBox("Mailbox", "to", query.to, "every agent’s"),
    shown.length
      ? h(
          "ol.letters",
          shown.map((message, index) => letter(message, words(states[index]))),
        )
      : empty(`No message is waiting${query.to ? ` for “${query.to}”` : ""}`),
    (hasNext || offset > 0) &&
      pager(`From message ${count(offset + 1)}`, [
        ["First", offset > 0 && here({ offset: "" })],
        ["Next", hasNext && here({ offset: offset + shown.length })],
      ]),
  );
}

function letter({ id, sender, recipient, intended_for: meant, deliveries, sent_at: at, text }, state) {
  return h(
    "li",
    { key: id },
    h(
      "div.line",
      route(sender, recipient),
      badge(state, TONES[state]),
      meant && h("span.muted", `sent to ${meant}`),
      deliveries > 0 && h("span.muted", `received ${plural(deliveries, "time")}`),
      h("span.aside", time(at)),
    ),
    h("p.said", shortened(text, LONGEST_TEXT)),
    text.length > LONGEST_TEXT && h("details", h("summary", "The whole message"), h("p.said", text)),
  );
}
