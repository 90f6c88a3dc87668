import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { after, before, test } from "node:test";

import { Client, InvalidCall, Unavailable } from "outrider";

import { lossyProxy, Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar();
before(() => sidecar.start());
after(() => sidecar.remove());

test("a call whose reply is lost takes effect once", async () => {
  const proxy = await lossyProxy(sidecar);
  const task = await sidecar.connect({}, proxy.address).openTask();
  const coder = task.agent("coder");
  const calls = [
    () => coder.charge({ tokens: 100 }),
    () => coder.board.put("new", 1),
    () => coder.send("qa", "Hello.", { tokens: 0 }),
  ];
  for (const call of calls) {
    proxy.losses = 2;
    await call();
    assert.equal(proxy.losses, 0);
  }
  assert.equal((await task.status()).tokensSpent, 100);
  assert.equal((await task.agent("qa").receive()).length, 1);
});

test("calls, waits and a lock carry on through a kill and a restart", async () => {
  const task = await sidecar.connect().openTask();
  const coder = task.agent("coder");
  const mail = task.agent("qa").receive({ wait: 60 });
  await coder.lock("draft", { ttl: 5 }, async () => {
    const charges = Array.from({ length: 200 }, () => coder.charge({ tokens: 1 }));
    await charges[0];
    await sidecar.kill();
    await Promise.all([...charges, coder.board.put("draft", 1), sidecar.start()]);
  });
  await coder.send("qa", "Back again.", { tokens: 0 });
  assert.equal((await mail)[0]?.text, "Back again.");
  assert.equal((await task.status()).tokensSpent, 200);
});

test("concurrent calls share commits, and each fails by itself", async (t) => {
  const small = new Sidecar("limits: {batch_operations: 40}");
  t.after(() => small.remove());
  await small.start();
  const { board } = small.connect();
  const writes = Array.from({ length: 100 }, (_, index) => board.put(index === 7 ? "" : `key ${index % 99}`, index));
  const outcomes = await Promise.allSettled(writes);
  const errors = outcomes.flatMap((it) => (it.status === "rejected" ? [it.reason.constructor.name] : []));
  assert.deepEqual(errors, ["InvalidCall", "Conflict"]);
  const entries = await board.list();
  assert.deepEqual([entries.length, new Set(entries.map((entry) => entry.writtenAt)).size], [98, 3]);
});

test("closing a client ends its waits", async () => {
  const client = sidecar.connect();
  const waiting = (await client.openTask()).agent("qa").receive({ wait: 600 });
  await client.board.get("key");
  client.close();
  assert.match((await thrown(Unavailable, waiting)).message, /closed/);
});

test("a Unix socket works, and a call is Unavailable at its deadline once the sidecar is gone", async (t) => {
  const local = new Sidecar();
  t.after(() => local.remove());
  local.address = `unix:${local.folder}/outrider.sock`;
  await local.start();
  await local.connect().board.put("key", 1);
  await local.kill();
  const began = performance.now();
  const error = await thrown(Unavailable, local.connect({ timeout: 0.4 }).board.get("key"));
  assert.ok(performance.now() - began >= 400);
  assert.match(error.message, /outrider\.sock/);
});

test("with no sidecar, the error says how to start one", async () => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  for (const address of [`127.0.0.1:${port}`, `unix:${sidecar.folder}/absent.sock`]) {
    const error = await thrown(Unavailable, sidecar.connect({ timeout: 0.5 }, address).board.get("key"));
    assert.match(error.message, /\w\. Start one with `outrider serve`/);
  }
});

test("a bad address, token or certificate is refused at once, and the token is not quoted", () => {
  assert.throws(() => new Client(`http://${sidecar.address}`), InvalidCall);
  assert.throws(() => sidecar.connect({ tlsCa: `${sidecar.folder}/absent.pem` }), /cannot read tlsCa/);
  assert.throws(
    () => sidecar.connect({ token: "secret\nx: y" }),
    (error) => error instanceof InvalidCall && !error.message.includes("secret"),
  );
});
