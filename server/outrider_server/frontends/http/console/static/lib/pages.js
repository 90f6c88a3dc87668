// The console's pages, and which of them the present token can use.

import { AGENTS, SPACE } from "../lab/scripts.js";
import { address } from "./route.js";
import { may, mayEnter, namedSpaces, speaksAs } from "./session.js";

export const ACROSS_SPACES = { overview: "Overview", usage: "Usage", spaces: "Spaces" };
export const IN_A_SPACE = {
  tasks: "Tasks",
  escalations: "Escalations",
  budgets: "Budgets",
  board: "Board",
  controls: "Controls",
};
const NEEDS = { escalations: "ListEscalations", controls: "Pause" };

export function mayOpen(view, space) {
  if (view in ACROSS_SPACES) return may("GetStatus");
  if (view === "lab") return mayEnter(SPACE) && Object.keys(AGENTS).every(speaksAs);
  return mayEnter(space) && may(NEEDS[view] ?? "ListTasks");
}

/** The address of a page in a space, or null if the token cannot use it. */
export const addressIfAllowed = (segments, space) =>
  mayOpen(segments[0], space) ? address(segments, {}, space) : null;

/** Where an address with no page leads. */
export function home(preferred) {
  const space = preferred && mayEnter(preferred) ? preferred : namedSpaces()[0];
  return address([mayOpen("overview") ? "overview" : space ? "tasks" : "choose-space"], {}, space ?? "default");
}
