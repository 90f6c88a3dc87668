// Calls to the sidecar. The token lives in this tab's session storage, and travels only in a header.

const PATIENCE_MS = 20_000;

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
export async function call(method, request = {}, { keepalive } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const options = {
    method: "POST",
    headers,
    body: JSON.stringify(request),
    keepalive,
    signal: AbortSignal.timeout(PATIENCE_MS),
  };
  let response, body;
  try {
    response = await fetch(`api/${method}`, options);
    body = await (response.ok ? response.json() : response.text());
  } catch {
    throw new Failure(0, "The sidecar cannot be reached");
  }
  if (!response.ok) throw new Failure(response.status, body);
  return body;
}

/** The reply, for a call whose refusal is an error. */
export async function ask(method, request) {
  const reply = await call(method, request);
  if (reply.refusal) throw new Refused(reply.refusal.message);
  return reply;
}

/** A task's status. One without any limit arrives without `limits`. */
export async function statusOf(space, task) {
  const { status } = await ask("GetTask", { space, task });
  status.limits ??= {};
  return status;
}
