import { h, submitting } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { address, go } from "../lib/route.js";

const SECTIONS = { tasks: "Tasks", escalations: "Escalations", board: "Board", lab: "Lab" };

export function bar({ space, view, grant, needsToken, waiting, isLive, changeToken }) {
  const brand = h("a.brand", { href: address(["tasks"]) }, h("img", { src: "icon.svg", alt: "" }), "Outrider");
  if (needsToken) return brand;
  const section = view === "task" ? "tasks" : view;
  const links = Object.entries(SECTIONS).map(([name, title]) =>
    h(
      "a",
      { href: address([name]), "aria-current": name === section && "page" },
      title,
      name === "escalations" && waiting > 0 && h("span.tally", count(waiting)),
    ),
  );
  return [
    h("button.skip", { onclick: () => document.getElementById("view").focus() }, "Skip to content"),
    brand,
    h("nav", { "aria-label": "Sections" }, links),
    spacePicker(space, section, grant),
    h("span.pulse", { class: isLive ? "live" : "lost" }, h("span", isLive ? "Live" : "Disconnected")),
    grant &&
      h("button.quiet", { onclick: () => changeToken(null), title: `${grant.name} (${grant.role})` }, "Sign out"),
  ];
}

function spacePicker(space, section, grant) {
  const known = new Set(["default", ...(grant?.spaces ?? []).filter((name) => !name.includes("*"))]);
  return h(
    "form.space",
    { onsubmit: submitting((fields) => go(address([section], {}, fields.space || "default"))) },
    h("label", "Space", h("input", { name: "space", value: space, list: "spaces", autocomplete: "off" })),
    h(
      "datalist",
      { id: "spaces" },
      [...known].map((value) => h("option", { value })),
    ),
  );
}
