// The tree that a task belongs to.

import { ask } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, money, plural } from "../lib/format.js";
import { here } from "../lib/route.js";
import { card, pager, stateBadge, stopLinks, taskLink } from "./common.js";

const PAGE = 100;

export async function tree({ space, query }, status, root) {
  if (!root.descendants) return null;
  const listed = await ask("ListTasks", { space, task: root.id, page_size: PAGE, page_token: query.tree });
  const shown = new Set([root.id, ...listed.tasks.map((member) => member.id)]);
  // A child whose parent is on another page hangs from its nearest ancestor on this one.
  const parentOf = (id) => {
    do id = id.slice(0, id.lastIndexOf("/"));
    while (!shown.has(id));
    return id;
  };
  const children = Map.groupBy(listed.tasks.toReversed(), (member) => parentOf(member.id));
  const hasMoney = root.spent.cost_micros > 0;
  const branch = (member, name) =>
    h(
      "li",
      { key: member.id },
      h(
        "div",
        member.id === status.id ? h("b", name) : taskLink(member.id, name),
        stateBadge(member),
        member !== root && stopLinks(member),
        h(
          "span.aside",
          plural(member.spent.tokens, "token"),
          hasMoney && [" · ", h("b", money(member.spent.cost_micros))],
        ),
      ),
      children.has(member.id) &&
        h(
          "ul",
          children.get(member.id).map((child) => branch(child, child.id.slice(member.id.length + 1))),
        ),
    );
  const older = listed.next_page_token !== "0" && here({ tree: listed.next_page_token });
  return card(
    "Tree",
    h("span.aside", plural(root.descendants, "descendant")),
    h("ul.tree", branch(root, root.id)),
    (older || query.tree) &&
      pager(`${count(listed.tasks.length)} shown`, [
        ["Newest", query.tree && here({ tree: "" })],
        ["Older", older],
      ]),
  );
}
