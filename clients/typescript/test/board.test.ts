import assert from "node:assert/strict";
import { once } from "node:events";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Conflict, Deadlock, InvalidCall, Locked } from "outrider";

import { Sidecar, thrown } from "./support.js";

const sidecar = new Sidecar();
before(() => sidecar.start());
after(() => sidecar.remove());

async function team() {
  const task = await sidecar.connect().openTask();
  return { task, coder: task.agent("coder"), qa: task.agent("qa") };
}

test("a write that names no version conflicts, and learns the current entry", async () => {
  const { coder, qa } = await team();
  const first = await coder.board.put("draft", { text: "v1" });
  assert.deepEqual((await thrown(Conflict, qa.board.put("draft", "mine"))).current, first);
  await qa.board.put("draft", null, { ifVersion: first.version });
  await thrown(Conflict, qa.board.delete("draft", { ifVersion: first.version }));
  assert.equal(await qa.board.delete("draft", { overwrite: true }), true);
  assert.equal(await qa.board.get("draft"), undefined);
  assert.deepEqual(
    (await qa.board.history("draft")).map((entry) => entry.value),
    [undefined, null, { text: "v1" }],
  );
});

test("values come back as they were written, 64-bit integers included", async () => {
  const { board } = sidecar.connect();
  const rich = {
    id: 2n ** 63n - 1n,
    low: -(2n ** 53n) - 1n,
    safe: 2 ** 53 - 1,
    big: 1e20,
    third: 1 / 3,
    text: '"9007199254740993\\',
  };
  for (const value of [rich, Buffer.from([0, 255]), Buffer.alloc(0), "", 0, false, "一😀"]) {
    await board.put("key", value, { overwrite: true });
    assert.deepEqual((await board.get("key"))?.value, value);
  }
});

test("a transaction changes all or nothing", async () => {
  const { board } = sidecar.connect();
  const version = await board.transact({ put: { a: 1, b: 2 } });
  await thrown(Conflict, board.transact({ checks: { a: version + 1 }, put: { c: 3 } }));
  await board.transact({ checks: { a: version }, put: { c: 3 }, delete: ["a"] });
  assert.deepEqual(
    (await board.list()).map((entry) => entry.key),
    ["b", "c"],
  );
});

test("forty concurrent updates lose none", async () => {
  const { task } = await team();
  await Promise.all(
    Array.from({ length: 40 }, () => task.agent("adder").board.update("n", (n) => n + 1, { default: 0 })),
  );
  assert.equal((await task.board.get("n"))?.value, 40);
});

test("a list spans pages, and a watch from its revision misses nothing", async () => {
  const { board } = sidecar.connect();
  for (const key of "abcde") await board.put(`doc/${key}`, "x".repeat(1_000_000));
  const listing = await board.list("doc/");
  assert.equal(listing.length, 5);
  await board.delete("doc/a", { overwrite: true });
  await board.put("other", 1);
  await board.put("doc/f", 1);
  const seen = [];
  for await (const change of board.watch("doc/", { afterRevision: listing.revision, wait: 0.1 }))
    seen.push([change.key, change.deleted]);
  assert.deepEqual(seen, [
    ["doc/a", true],
    ["doc/f", false],
  ]);
  await assert.rejects(board.watch("", { signal: AbortSignal.timeout(50) }).next(), { name: "TimeoutError" });
});

test("a lock outlives its TTL while held, and binds other writers until it is released", async () => {
  const { coder, qa } = await team();
  await coder.lock("draft", { ttl: 0.9 }, async () => {
    await sleep(1300);
    assert.equal((await thrown(Locked, qa.board.put("draft", 1))).holder, "coder");
    await coder.board.put("draft", 2);
  });
  await assert.rejects(
    qa.lock("draft", () => assert.fail("oops")),
    /oops/,
  );
  await coder.board.put("draft", 3, { overwrite: true });
});

test("a broken lock aborts its signal, and fences its holder's writes", async () => {
  const { coder, qa } = await team();
  await coder.lock("draft", { ttl: 0.6 }, async (lock) => {
    await Promise.all([once(lock.signal, "abort"), qa.board.breakLock("draft")]);
    assert.equal(lock.lost, true);
    assert.equal(
      (
        await thrown(
          Locked,
          coder.board.update("notes", () => 1),
        )
      ).reason,
      "lock_lost",
    );
  });
});

test("the wait that would close a cycle is a Deadlock", async () => {
  const { coder, qa } = await team();
  const crossed = () => Promise.race([coder.lock("b", { wait: 5 }, () => {}), qa.lock("a", { wait: 5 }, () => {})]);
  const { cycle } = await thrown(
    Deadlock,
    coder.lock("a", () => qa.lock("b", crossed)),
  );
  assert.deepEqual(cycle.map((wait) => wait.agent).sort(), ["coder", "qa"]);
});

test("bad input is an InvalidCall that names its cause", async () => {
  const { task, coder } = await team();
  const cases: [() => Promise<unknown>, RegExp][] = [
    [() => coder.board.put("k", { score: NaN }), /holds NaN/],
    [() => coder.board.put("k", "😀".slice(0, 1)), /half a surrogate pair/],
    [() => coder.board.put("k", undefined), /undefined/],
    [() => coder.board.put("k", new Map([[1, 2]])), /Map/],
    [() => coder.board.put("k", 1, { ttl: 0 }), /^ttl/],
    [() => coder.board.put("k", 1, { ifVersion: 1, overwrite: true }), /not both/],
    [() => coder.board.put("k", 1, { ifVersion: -1 }), /^ifVersion/],
    [() => coder.board.put("k", 1, { ifVersion: 2 ** 53 }), /^ifVersion/],
    [() => coder.board.put("\ud800", 1), /^key/],
    [() => coder.board.put("", 1), /key/],
    [() => coder.board.get(7 as never), /^key/],
    [() => coder.charge({ tokens: 1.5 }), /^tokens/],
    [() => coder.reserve(800 as never), /tokens/],
    [() => coder.receive({ wait: -1 }), /^wait/],
    [() => task.child("c", { max_tokens: 5 } as never), /"max_tokens".*maxTokens/],
  ];
  for (const [call, cause] of cases) assert.match((await thrown(InvalidCall, call())).message, cause);
});

test("a lock can cover a prefix, and several keys are taken all or none", async () => {
  const task = await sidecar.connect().openTask();
  const [coder, qa] = [task.agent("coder"), task.agent("qa")];
  await coder.lock(["src/", "docs/"], { prefix: true }, async () => {
    await coder.board.put("src/a", 1);
    await thrown(Locked, qa.board.put("docs/b", 1));
    await thrown(
      Locked,
      qa.lock(["free", "src/a"], () => {}),
    );
    await qa.board.put("free", 1);
  });
  await qa.board.put("docs/b", 1);
});
