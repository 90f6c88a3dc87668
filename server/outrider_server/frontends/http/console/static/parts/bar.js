import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { address } from "../lib/route.js";
import { box } from "./filters.js";

export const ACROSS_SPACES = { overview: "Overview", usage: "Usage", spaces: "Spaces" };
export const IN_A_SPACE = {
  tasks: "Tasks",
  escalations: "Escalations",
  budgets: "Budgets",
  board: "Board",
  controls: "Controls",
};

export const seesAllSpaces = (grant) => !grant || ["monitor", "supervisor"].includes(grant.role);

export function bar({ space, view, grant, needsToken, waiting, lost, isOverdue, changeToken }) {
  const home = address([seesAllSpaces(grant) ? "overview" : "tasks"]);
  const brand = h("a.brand", { href: home }, h("img", { src: "icon.svg", alt: "" }), "Outrider");
  if (needsToken) return brand;
  const section = view === "task" ? "tasks" : view;
  const link = ([name, title]) =>
    h(
      "a",
      { href: address([name]), "aria-current": name === section && "page" },
      title,
      name === "escalations" && waiting > 0 && h("span.tally", count(waiting)),
    );
  const trouble = lost ? "Disconnected" : isOverdue && "Not answering";
  return [
    h("button.skip", { onclick: () => document.getElementById("view").focus() }, "Skip to content"),
    brand,
    seesAllSpaces(grant) && h("nav.across", { "aria-label": "All spaces" }, Object.entries(ACROSS_SPACES).map(link)),
    spacePicker(space, section in IN_A_SPACE ? section : "tasks", grant),
    h("nav.within", { "aria-label": "This space" }, Object.entries({ ...IN_A_SPACE, lab: "Lab" }).map(link)),
    h("span.pulse", { class: trouble ? "lost" : "live" }, h("span", trouble || "Live")),
    grant &&
      h("button.quiet", { onclick: () => changeToken(null), title: `${grant.name} (${grant.role})` }, "Sign out"),
  ];
}

function spacePicker(space, section, grant) {
  const known = new Set(["default", ...(grant?.spaces ?? []).filter((name) => !name.includes("*"))]);
  return h(
    "div.space",
    box("Space", space, (text) => address([section], {}, text || "default"), { list: "spaces" }),
    h(
      "datalist",
      { id: "spaces" },
      [...known].map((value) => h("option", { value })),
    ),
  );
}
