// Calls to the sidecar. The token lives in this tab's session storage, and travels only in a header.

const PATIENCE_MS = { usual: 20_000, long: 600_000 };
const OVERDUE_MS = 3000;
const UNREACHABLE = "The sidecar cannot be reached";

const overdue = new Set();
let onOverdue = () => {};

/** `watcher` is told whether any call has gone unanswered for a while, long before that call gives up. */
export const watchOverdue = (watcher) => (onOverdue = watcher);

/** Returns what to call once the answer is in. */
function expectAnswer() {
  const timer = setTimeout(() => overdue.add(timer).size === 1 && onOverdue(true), OVERDUE_MS);
  return () => {
    clearTimeout(timer);
    if (overdue.delete(timer) && overdue.size === 0) onOverdue(false);
  };
}

/** A call that got no answer from the rules. `status` is HTTP's, or 0 if the sidecar could not be reached. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isPassing() {
    return this.status === 0 || this.status >= 502;
  }
}

export class Refused extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

/** The reply, which may hold a `refusal`. */
export async function call(method, request = {}, { keepalive, isPatient } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const options = {
    method: "POST",
    headers,
    body: JSON.stringify(request),
    keepalive,
    signal: AbortSignal.timeout(isPatient ? PATIENCE_MS.long : PATIENCE_MS.usual),
  };
  const answered = isPatient ? null : expectAnswer();
  let response, body;
  try {
    response = await fetch(`api/${method}`, options);
    body = await (response.ok ? response.json() : response.text());
  } catch {
    throw new Failure(0, UNREACHABLE);
  } finally {
    answered?.();
  }
  if (response.ok) return body;
  // The sidecar explains itself in plain text. Anything else is the page of a proxy in between.
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Failure(response.status, isOurs ? body : `${UNREACHABLE}: a proxy answered ${response.status}`);
}

/** The reply, for a call whose refusal is an error. */
export async function ask(method, request, options) {
  const reply = await call(method, request, options);
  if ("refusal" in reply) throw new Refused(reply.refusal.message);
  return reply;
}

/** The first reply, with every page's items in its `list`, for a call that pages by `offset`. */
export async function askAll(method, request, list) {
  const first = await ask(method, request);
  for (let last = first; last.more; first[list] = first[list].concat(last[list]))
    last = await ask(method, { ...request, offset: first[list].length });
  return first;
}

/** A task's status. One without any limit arrives without `limits`. */
export async function statusOf(space, task) {
  const { status } = await ask("GetTask", { space, task });
  status.limits ??= {};
  return status;
}
