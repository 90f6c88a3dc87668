import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { ACROSS_SPACES, IN_A_SPACE, home, mayOpen } from "../lib/pages.js";
import { address } from "../lib/route.js";
import { may, mayEnter, namedSpaces, session } from "../lib/session.js";
import { box } from "./filters.js";

export function bar({ space, view, needsToken, waiting, lost, isOverdue, changeToken }) {
  const brand = h("a.brand", { href: home(space) }, h("img", { src: "icon.svg", alt: "" }), "Outrider");
  if (needsToken) return brand;
  const section = view === "task" ? "tasks" : view;
  const link = ([name, title]) =>
    h(
      "a",
      { key: name, href: address([name]), "aria-current": name === section && "page" },
      title,
      name === "escalations" && [
        tally(waiting.failures, "escalation", "warn"),
        tally(waiting.approvals, "approval", "info"),
      ],
    );
  const links = (selector, label, pages) => {
    const allowed = Object.entries(pages).filter(([name]) => mayOpen(name, space));
    return allowed.length > 0 && h(selector, { "aria-label": label }, allowed.map(link));
  };
  const trouble = lost ? "Disconnected" : isOverdue && "Not answering";
  return [
    h("button.skip", { onclick: () => document.getElementById("view").focus() }, "Skip to content"),
    brand,
    links("nav.across", "All spaces", ACROSS_SPACES),
    may("ListTasks") && spacePicker(space, section in IN_A_SPACE ? section : "tasks"),
    links("nav.within", "This space", { ...IN_A_SPACE, lab: "Lab" }),
    h("span.pulse", { class: trouble ? "lost" : "live" }, h("span", trouble || "Live")),
    session.token && signedIn(session.token, changeToken),
  ];
}

const tally = (number, noun, tone) =>
  number > 0 && h("span.tally", { class: tone, title: plural(number, noun) }, count(number));

const signedIn = ({ name, role }, changeToken) =>
  h(
    "div.who",
    h("span", h("b", name), " ", h("small", `(${role})`)),
    h("button.quiet", { onclick: () => changeToken(null) }, "Sign out"),
  );

function spacePicker(space, section) {
  const properties = { list: "spaces", placeholder: session.token?.spaces.join(", ") };
  return h(
    "div.space",
    box("Space", mayEnter(space) ? space : "", (text) => address([section], {}, text || "default"), properties),
    h(
      "datalist",
      { id: "spaces" },
      namedSpaces().map((value) => h("option", { value })),
    ),
  );
}
