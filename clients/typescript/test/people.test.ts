import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Refused } from "outrider";

import { Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar(`
stages:
  NEW: [{parallel: [fast, slow], join: first, next: BUILT}]
  BUILT: [{delay: 50ms, goto: COOLED}]
  COOLED: [{approval: "Ship it?", next: [SHIPPING, DONE]}]
  SHIPPING: [{target: shipper, for_each: "ctx.payload['regions']", into: shipped, attempts: 1, next: DONE}]
`);
before(() => sidecar.start());
after(() => sidecar.remove());

test("a run goes through a join, a delay, an approval and a mended item", async () => {
  const client = sidecar.connect();
  client.worker("fast", (step) => step.done({ builder: "fast" }));
  client.worker<unknown, string>("shipper", (step) => {
    if (step.item.startsWith("bad")) throw new Error("no such region");
    return step.done(step.item.toUpperCase());
  });
  const workers = client.runWorkers({ warn: () => {} });
  const run = await client.start("default", { payload: { regions: ["eu", "bad", "bad too"] } });

  const [approval] = await client.approvals({ wait: 20 });
  assert.deepEqual(
    [approval!.question, approval!.choices, await client.escalations()],
    ["Ship it?", ["SHIPPING", "DONE"], []],
  );
  await approval!.choose("SHIPPING", "", { decidedBy: "release manager" });
  assert.match((await thrown(Refused, approval!.choose("DONE"))).message, /SHIPPING was chosen by 'release manager'/);

  const [escalation] = await client.escalations({ wait: 20 });
  assert.deepEqual(
    escalation!.failedBranches.map((branch) => branch.itemJson),
    ['"bad"'],
  );
  await escalation!.resume("", { mend: { 1: "us" }, skip: [2] });
  const result = await run.result<{ builder: string; shipped: unknown[] }>({ wait: 20 });
  assert.deepEqual([result.builder, result.shipped], ["fast", ["EU", "US", null]]);
  client.drain();
  await workers;
});

test("a hold and a lock whose callers abort are given back", async () => {
  const task = await sidecar.connect().openTask();
  const [coder, abort] = [task.agent("coder"), new AbortController()];
  const calls = [
    ...Array.from({ length: 10 }, () => coder.reserve({ tokens: 1000, signal: abort.signal })),
    coder.lock("draft", { signal: abort.signal }, async () => {}),
  ];
  abort.abort();
  for (const outcome of await Promise.allSettled(calls)) assert.equal(outcome.status, "rejected");
  await sleep(500);
  await task.agent("qa").lock("draft", { wait: 10 }, async () => {});
  await task.agent("qa").reserve({ tokens: 20_000, wait: 10 });
});
