// Reading the open escalations and approvals that the present token may decide.

import { ask } from "../lib/api.js";
import { may, session } from "../lib/session.js";

const NONE = { escalations: [], more: false, total: 0 };
const byId = (a, b) => Number(BigInt(a.id) - BigInt(b.id));

/** An arbiter's token asks under each of its names, and the replies are merged into one. */
export async function listFailures(space, request) {
  if (!may("ListEscalations")) return NONE;
  const names = session.arbiters ?? [""];
  const replies = await Promise.all(names.map((agent) => ask("ListEscalations", { space, agent, ...request })));
  // Past the end of a reply that has more, the merged list would have gaps.
  const [end] = replies.flatMap((reply) => (reply.more ? reply.escalations.slice(-1) : [])).sort(byId);
  const all = replies.flatMap((reply) => reply.escalations).sort(byId);
  return {
    escalations: end ? all.slice(0, all.indexOf(end) + 1) : all,
    more: Boolean(end),
    total: replies.reduce((sum, reply) => sum + reply.total, 0),
  };
}

export const decidesAsPerson = () => may("Resolve") && !session.arbiters;

export const listApprovals = async (space, request) =>
  decidesAsPerson() ? ask("ListEscalations", { space, approvals: true, ...request }) : NONE;

export async function countWaiting(space) {
  const [failures, approvals] = await Promise.all(
    [listFailures, listApprovals].map((list) => list(space, { page_size: 1 })),
  );
  return { failures: failures.total, approvals: approvals.total };
}
