import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { IN_A_SPACE, addressIfAllowed, mayOpen } from "../lib/pages.js";
import { address } from "../lib/route.js";
import { badge, empty, heading, slicePager, table } from "../parts/common.js";
import { queryBox } from "../parts/filters.js";

export async function spaces({ query }) {
  const all = [];
  let reply;
  do {
    reply = await ask("GetStatus", { after_space: all.at(-1)?.name });
    all.push(...reply.spaces);
  } while (reply.more);
  const addresses = new Map(reply.sidecars.map((sidecar) => [sidecar.id, sidecar.address]));
  const matching = all.filter(({ name }) => name.includes(query.name ?? ""));
  const [shown, pages] = slicePager(query, matching, "space");
  const row = ({ name, owner }) => [
    name,
    [
      h("a.name", { href: addressIfAllowed(["tasks"], name) }, name),
      addresses.get(owner) ?? badge("no sidecar now"),
      h(
        "div.line.links",
        Object.entries(IN_A_SPACE).map(
          ([view, title]) => mayOpen(view, name) && h("a", { href: address([view], {}, name) }, title),
        ),
      ),
    ],
  ];
  return [
    heading("Spaces", "A space exists from its first write until it is empty or deleted."),
    h(
      "section.card",
      h("div.filters", queryBox("Name", "name", query.name, "any part of it")),
      shown.length
        ? table(["Space", ["Served by", "wide-only"], "Pages"], shown.map(row))
        : empty(query.name ? `No space has “${query.name}” in its name` : "No space that this token covers exists yet"),
      pages,
    ),
  ];
}
