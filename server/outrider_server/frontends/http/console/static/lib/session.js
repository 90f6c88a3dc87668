// Who is signed in, and what the sidecar would let them do.

import { call } from "./api.js";
import { setCurrency } from "./format.js";

/** The bridge's answer. `token` is undefined until it has come, and null if the sidecar has no tokens. */
export const session = { token: undefined, methods: [] };

export async function openSession() {
  Object.assign(session, await call("session"));
  setCurrency(session.currency);
}

export const may = (method) => session.methods.includes(method);

function isAmong(name, patterns = ["*"]) {
  const literally = (text) => text.replace(/[^\w]/g, "\\$&");
  return patterns.some((pattern) => new RegExp(`^${pattern.split("*").map(literally).join(".*")}$`, "s").test(name));
}

export const mayEnter = (space) => may("ListTasks") && isAmong(space, session.token?.spaces);

export const speaksAs = (agent) => isAmong(agent, session.token?.agents);

/** The spaces that the token is known to cover. Those that only a pattern covers must be typed. */
export const namedSpaces = () =>
  [...new Set(["default", ...(session.token?.spaces ?? [])])].filter((name) => !name.includes("*") && mayEnter(name));
