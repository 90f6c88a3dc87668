import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { BudgetExceeded, Refused, TimeoutError } from "outrider";

import { Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar();
before(() => sidecar.start());
after(() => sidecar.remove());

test("holds keep room, and amounts beyond 32 bits are exact", async () => {
  const task = await sidecar.connect().openTask({ maxTokens: 10_000_000_001 });
  const coder = task.agent("coder");
  const hold = await coder.reserve({ tokens: 10_000_000_000 });
  assert.equal((await thrown(BudgetExceeded, coder.reserve({ tokens: 2 }))).reason, "held");
  await hold.settle({ inputTokens: 9_000_000_000, outputTokens: 1 });
  await task.raiseLimits({ tokens: 5 });
  const { tokensSpent, remaining } = await task.status();
  assert.deepEqual([tokensSpent, remaining.tokens], [9_000_000_001, 1_000_000_005]);
});

test("a hold in use is renewed, then settled at what it held, or released if the work throws", async () => {
  const task = await sidecar.connect().openTask();
  const coder = task.agent("coder");
  await (
    await coder.reserve({ tokens: 100, ttl: 0.9 })
  ).use(async () => {
    await sleep(1300);
    assert.equal((await task.status()).held.tokens, 100);
  });
  await assert.rejects(
    (await coder.reserve({ tokens: 50 })).use(() => assert.fail("oops")),
    /oops/,
  );
  const { tokensSpent, held } = await task.status();
  assert.deepEqual([tokensSpent, held.tokens ?? 0], [100, 0]);
});

test("a message is received and acknowledged, and one past the limit gets a verdict", async () => {
  const task = await sidecar.connect().openTask("review", { maxTurns: 1 });
  const [coder, qa] = [task.agent("coder"), task.agent("qa")];
  const [[message], sent] = await Promise.all([
    qa.receive({ wait: 5 }),
    coder.send("qa", "Please review.", { tokens: 0 }),
  ]);
  assert.deepEqual([message?.sender, message?.text, sent.tokens], ["coder", "Please review.", 0]);
  await message?.ack();
  assert.equal(await coder.messageState(sent.messageIds[0]!), "acknowledged");
  const verdict = await qa.send("coder", "It is fine.");
  assert.deepEqual([verdict.allowed, verdict.reason], [false, "turn_limit"]);
  assert.equal((await thrown(Refused, task.result())).reason, "task_suspended");
});

test("a tool call that keeps failing the same way is stopped", async () => {
  const coder = (await sidecar.connect().openTask()).agent("coder");
  for (let round = 0; round < 10; round++) {
    const verdict = await coder.toolCall("run", { command: "make" });
    if (!verdict.allowed) return assert.deepEqual([verdict.reason, round > 1], ["repeat", true]);
    await coder.toolResult("run", new Error("no such target"), { failed: true });
  }
  assert.fail("it was never stopped");
});

test("a child sees its inputs, spends from its parent and returns its exports", async () => {
  const task = await sidecar.connect().openTask({ labels: { team: "web" } });
  const child = await task.agent("lead").child("search", { inputs: { query: "login" } });
  assert.equal((await child.board.get("query"))?.value, "login");
  await child.agent("finder").charge({ tokens: 70 });
  await thrown(TimeoutError, child.result());
  await child.finish({ hits: 3 });
  assert.deepEqual(await child.result(), { hits: 3 });
  assert.deepEqual(
    (await task.cost()).map((line) => [line.agent, line.tokens]),
    [["finder", 70]],
  );
  await task.cancel();
  const { state, labels } = await task.status();
  assert.deepEqual([state, labels], ["cancelled", { team: "web" }]);
});
