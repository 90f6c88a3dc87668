import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { type Client, InvalidCall, Refused } from "outrider";

import { Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar(`
stages:
  NEW: [{goto: DONE}]
`);
before(() => sidecar.start());
after(() => sidecar.remove());

const labels = { customer: "acme" };

async function listed(client: Client, options?: Parameters<Client["tasks"]>[0]): Promise<string[]> {
  const ids = [];
  for await (const status of client.tasks(options)) ids.push(status.id);
  return ids;
}

test("tasks are listed, paused, cancelled and purged by label", async () => {
  const client = sidecar.connect();
  const [first, other] = [await client.openTask("first", { labels }), await client.openTask("other")];
  await client.openTask("second", { labels });
  await other.child("helper");
  assert.deepEqual(await listed(client, { labels }), ["second", "first"]);
  assert.deepEqual(await listed(client, { under: "other" }), ["other/helper"]);

  await client.pause("", { labels, note: "unpaid" });
  assert.match((await thrown(Refused, first.agent("coder").charge({ tokens: 1 }))).message, /unpaid/);
  await other.agent("coder").charge({ tokens: 1 });
  assert.ok((await client.overview()).some(({ kind, message }) => kind === "pause" && message.includes("unpaid")));
  assert.deepEqual([await client.unpause("", { labels }), await client.unpause("", { labels })], [true, false]);

  await first.finish();
  assert.deepEqual(await client.purge({ labels }), { count: 1, unfinished: 1 });
  assert.equal(await client.cancel("they left", { labels }), 1);
  assert.deepEqual(await listed(client, { state: "cancelled" }), ["second"]);
  await client.task("second").purge({ removeLabels: true });
  assert.deepEqual(await listed(client, { labels }), ["first"]);
});

test("no labels and a misspelt state do not stand for everything", async () => {
  const client = sidecar.connect();
  await thrown(InvalidCall, client.pause("", { labels: {} }));
  await thrown(InvalidCall, client.cancel("", { labels: {} }));
  await thrown(InvalidCall, client.purge({} as never));
  await thrown(InvalidCall, listed(client, { state: "runing" as never }));
});

test("usage covers every space unless one is named, and outlasts a deleted space", async () => {
  const space = randomUUID();
  const [client, elsewhere] = [sidecar.connect({ space }), sidecar.connect()];
  await (await client.openTask({ labels })).agent("coder").charge({ tokens: 70 });
  assert.ok((await elsewhere.spaces()).includes(space));
  assert.equal((await elsewhere.usage(["space"])).find((row) => row.values.space === space)?.tokens, 70);

  await thrown(Refused, client.deleteSpace());
  assert.equal(await client.deleteSpace({ force: true }), true);
  assert.deepEqual(await elsewhere.usage(["agent", "label:customer"], { space }), [
    { values: { agent: "coder", "label:customer": "acme" }, tokens: 70, costMicros: 0, currency: "USD" },
  ]);
});

test("mail is looked at, dies unacknowledged, and is sent again", async () => {
  const task = await sidecar.connect().openTask();
  await task.agent("coder").send("qa", "Please review.");
  const [mail] = await task.mail("qa");
  assert.deepEqual([mail?.text, mail?.state, await task.mail("coder")], ["Please review.", "queued", []]);

  for (let tries = 0; !(await task.deadLetters()).length; tries++) {
    assert.ok(tries < 200, "the message never died");
    await task.agent("qa").receive({ ackTimeout: 0.01 });
    await sleep(20);
  }
  assert.equal(await task.resendDeadLetters(mail!.id), 1);
  assert.deepEqual(await task.deadLetters(), []);
});

test("locks are listed", async () => {
  const task = await sidecar.connect().openTask();
  const [lease] = await task.agent("coder").lock("draft", () => task.board.locks());
  assert.deepEqual([lease?.key, lease?.holder, await task.board.locks()], ["draft", "coder", []]);
});

test("a retry shows in the trace, and a dry run does not", async () => {
  const run = await sidecar.connect().start();
  const trace = await run.trace();
  assert.ok(trace.some(({ details }) => Object.keys(details).length));
  await run.retry("NEW", { dryRun: true });
  assert.deepEqual(await run.trace(), trace);
  await run.retry("NEW");
  assert.ok((await run.trace()).length > trace.length);
});
