import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Sidecar } from "./support.js";

const sidecar = new Sidecar(`
workflows:
  one:
    start: NEW
    terminal: [DONE]
    stages:
      NEW: [{target: reader, lease: 900ms, next: DONE}]
  each:
    start: NEW
    terminal: [DONE]
    stages:
      NEW: [{target: reader, for_each: "ctx.payload['pages']", into: sizes, next: DONE}]
`);
before(() => sidecar.start());
after(() => sidecar.remove());

test("branches run up to the concurrency, and each sees the shared payload", async () => {
  const client = sidecar.connect();
  let [running, most] = [0, 0];
  client.worker<{ text: string }, number>(
    "reader",
    async (step) => {
      most = Math.max(most, ++running);
      await sleep(100);
      running--;
      return step.done(step.item + step.payload.text.length);
    },
    { concurrency: 3 },
  );
  const pages = [1, 2, 3, 4, 5, 6, 7];
  const task = await client.start("each", { payload: { pages, text: "x".repeat(200_000) } });
  const workers = client.runWorkers();
  assert.deepEqual(
    (await task.result<{ sizes: number[] }>({ wait: 20 })).sizes,
    pages.map((page) => page + 200_000),
  );
  assert.equal(most, 3);
  client.close();
  await workers;
});

test("a handler that throws, or returns no step.done, fails its attempt", async () => {
  const client = sidecar.connect();
  client.worker("reader", (step) => {
    if (step.attempt === 1) throw new Error("bad \x1b[2J page");
    return step.attempt === 2 ? ({} as never) : step.done({ attempt: step.attempt });
  });
  const warnings: string[] = [];
  const workers = client.runWorkers({ warn: (message) => warnings.push(message) });
  assert.deepEqual(await (await client.start("one")).result({ wait: 30 }), { attempt: 3 });
  assert.match(warnings[0]!, /failed on task .* bad \ufffd\[2J page/);
  assert.match(warnings[1]!, /failed on task .*: the handler must return step\.done\(\.\.\.\), not object$/);
  client.close();
  await workers;
});

test("a wait for a step that nobody takes points to the worker", async () => {
  const client = sidecar.connect();
  await assert.rejects((await client.start("one")).result(), /at stage "NEW"; is a worker running/);
  await assert.rejects((await client.openTask()).result(), /is running after 0 s$/);
});

test("SIGTERM drains: the step in hand is renewed and finished, and no other is taken", async () => {
  const client = sidecar.connect();
  client.worker("reader", async (step) => {
    process.kill(process.pid, "SIGTERM");
    await sleep(1300);
    return step.done();
  });
  const tasks = [await client.start("one"), await client.start("one")];
  await client.runWorkers();
  assert.deepEqual(await Promise.all(tasks.map(async (task) => (await task.status()).state)), ["done", "running"]);
});

test("a lost lease aborts the step's signal", async () => {
  const client = sidecar.connect();
  let reason;
  client.worker("reader", async (step) => {
    await Promise.all([once(step.signal, "abort"), step.task.cancel()]);
    reason = step.signal.reason.reason;
    client.drain();
    return step.done();
  });
  await client.start("one");
  await client.runWorkers();
  assert.match(String(reason), /stale_step|task_ended/);
});

test("cancelled workers hand their steps back without using up an attempt", async () => {
  const client = sidecar.connect();
  const stop = new AbortController();
  client.worker("reader", async (step) => {
    if (stop.signal.aborted) client.drain();
    stop.abort();
    step.signal.throwIfAborted();
    return step.done({ attempt: step.attempt });
  });
  const task = await client.start("one");
  await client.runWorkers({ signal: stop.signal });
  await client.runWorkers();
  assert.deepEqual(await task.result(), { attempt: 1 });
});

test("a worker outlasts a restart that is longer than its client's timeout", async () => {
  const client = sidecar.connect({ space: "restart", timeout: 0.2 });
  const patient = sidecar.connect({ space: "restart" });
  const events = new EventEmitter();
  client.worker("reader", async (step) => {
    if (step.attempt === 1) await sidecar.kill().then(() => events.emit("killed"));
    return step.done({ ok: true });
  });
  const task = await patient.start("one");
  const workers = client.runWorkers({ warn: () => {} });
  await once(events, "killed");
  await sidecar.start();
  assert.deepEqual(await task.result({ wait: 30 }), { ok: true });
  client.close();
  await workers;
});
