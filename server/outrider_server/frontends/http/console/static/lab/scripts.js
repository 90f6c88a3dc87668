// What the Lab's agents try. Every outcome is worked out from the sidecar's replies, and none is scripted.

import { ask, call, Refused } from "../lib/api.js";

// One space serves every run, and each run has its own key, which also expires if its page is lost.
export const SPACE = "outrider-lab";
export const AGENTS = { coder: "writes", reviewer: "writes", auditor: "holds a cached copy" };
const TTL_SECONDS = 900;
const EDITS = { coder: "patch", reviewer: "add a test" };

const itemsOf = (entry) => JSON.parse(entry.json);

export class Run {
  key = `plan-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
  entry = null;
  lock = null;
  copies = {};
  tokens = {};
  accepted = [];

  request(agent, fields) {
    return { space: SPACE, key: this.key, agent, ...fields };
  }

  /** Reads what the sidecar now holds, for the page and not for any agent. */
  async observe() {
    const [{ entry }, { locks }] = await Promise.all([
      ask("Get", this.request("")),
      ask("ListLocks", { space: SPACE, after_key: this.key.slice(0, -1) }),
    ]);
    if (!entry) throw new Refused("this run’s key has expired; reset the Lab");
    this.entry = { version: entry.version, writer: entry.writer, items: itemsOf(entry) };
    this.lock = locks.find((lock) => lock.key === this.key);
  }

  get lost() {
    return this.accepted.filter((item) => !this.entry.items.includes(item));
  }

  async begin() {
    await ask("Put", this.request("", { json: '["reproduce"]', ttl_seconds: TTL_SECONDS }));
    await this.observe();
  }

  /** Whatever this cannot remove, as when the page is closing, lapses with its TTL. */
  clear() {
    if (!this.entry) return;
    const fences = Object.values(this.tokens).map((token) => ({ key: this.key, token }));
    const send = (method, fields) => call(method, this.request("", fields), { keepalive: true }).catch(() => {});
    const [holder] = Object.keys(this.tokens);
    send("Delete", { agent: holder, overwrite: true, fences }).then(
      () => holder && send("ReleaseLock", { agent: holder, token: fences[0].token }),
    );
  }

  async read(agent) {
    const { entry } = await ask("Get", this.request(agent));
    this.copies[agent] = { version: entry.version, items: itemsOf(entry) };
    return { text: `Gets version ${entry.version}: ${entry.json}` };
  }

  async write(agent, condition) {
    const items = [...this.copies[agent].items, EDITS[agent]];
    const fences = agent in this.tokens ? [{ key: this.key, token: this.tokens[agent] }] : [];
    const json = JSON.stringify(items);
    const { refusal, version } = await call(
      "Put",
      this.request(agent, { json, fences, ttl_seconds: TTL_SECONDS, ...condition }),
    );
    if (refusal) return { tone: "warn", label: "refused", text: refusal.message };
    this.copies[agent] = { version, items };
    this.accepted.push(EDITS[agent]);
    await this.observe();
    if (!this.lost.length) return { text: `Writes version ${version}: ${json}` };
    return {
      tone: "bad",
      label: "lost write",
      text: `Writes version ${version}: ${json}. “${this.lost.join("”, “")}” is gone, and nobody was told.`,
    };
  }

  async acquire(agent) {
    const { refusal, token } = await call("AcquireLock", this.request(agent, { ttl_seconds: TTL_SECONDS }));
    if (refusal) return { tone: "warn", label: "refused", text: refusal.message };
    this.tokens[agent] = token;
    return { text: `Holds the lock, with fencing token ${token}` };
  }

  async release(agent) {
    await ask("ReleaseLock", this.request(agent, { token: this.tokens[agent] }));
    delete this.tokens[agent];
    return { text: "The lock is free" };
  }

  async trustCopy(agent) {
    await this.observe();
    const { version, items } = this.copies[agent];
    if (version === this.entry.version) return { text: `Its copy, version ${version}, is current` };
    return {
      tone: "bad",
      label: "stale read",
      text: `Approves ${JSON.stringify(items)} from version ${version}, while the board is at ${this.entry.version}.`,
    };
  }

  async checkCopy(agent) {
    const { version } = this.copies[agent];
    const { refusal } = await call("Transact", { space: SPACE, agent, checks: { [this.key]: version } });
    if (refusal) return { tone: "warn", label: "stale read caught", text: refusal.message };
    return {
      tone: "good",
      label: "current",
      text: `Version ${version} is still the board’s, so it approves the real plan`,
    };
  }
}

const step = (agent, intent, act) => ({ agent, intent, act: (run) => act(run, agent) });
const reads = (agent, intent = "reads the plan") => step(agent, intent, (run) => run.read(agent));
const overwrites = (agent, intent = `adds “${EDITS[agent]}” and overwrites`) =>
  step(agent, intent, (run) => run.write(agent, { overwrite: true }));
const swaps = (agent) =>
  step(agent, `adds “${EDITS[agent]}”, naming the version it read`, (run) =>
    run.write(agent, { if_version: run.copies[agent].version }),
  );
const locks = (agent) => step(agent, "takes the lock", (run) => run.acquire(agent));
const releases = (agent) => step(agent, "releases the lock", (run) => run.release(agent));
const checks = (intent) => step("auditor", intent, (run, agent) => run.checkCopy(agent));
const CACHES = reads("auditor", "caches the plan");
const TRUSTS = step("auditor", "acts on its cached copy", (run, agent) => run.trustCopy(agent));

export const MODES = new Map([
  [
    "overwrite",
    {
      title: "Overwrite",
      idea: "Each writer replaces the value, whatever it has become.",
      code: 'board.put("plan", plan, overwrite=True)',
      steps: [CACHES, reads("coder"), reads("reviewer"), overwrites("coder"), overwrites("reviewer"), TRUSTS],
    },
  ],
  [
    "lock",
    {
      title: "Lock",
      idea: "A lock binds every writer, but does nothing for a reader’s cache.",
      code: 'with agent.lock("plan"): ...',
      steps: [
        CACHES,
        locks("coder"),
        reads("coder"),
        reads("reviewer"),
        overwrites("reviewer", "tries to overwrite, without the lock"),
        overwrites("coder", "adds “patch” under the lock"),
        releases("coder"),
        locks("reviewer"),
        reads("reviewer", "reads the plan again"),
        overwrites("reviewer", "adds “add a test” under the lock"),
        releases("reviewer"),
        TRUSTS,
      ],
    },
  ],
  [
    "compare-and-set",
    {
      title: "Compare-and-set",
      idea: "Each call names the version that it read, and is refused if that is out of date.",
      code: 'board.put("plan", plan, if_version=seen.version)',
      steps: [
        CACHES,
        reads("coder"),
        reads("reviewer"),
        swaps("coder"),
        swaps("reviewer"),
        reads("reviewer", "reads the plan again"),
        swaps("reviewer"),
        checks("checks its cached version before acting"),
        reads("auditor", "refreshes its cache"),
        checks("checks again"),
      ],
    },
  ],
]);
