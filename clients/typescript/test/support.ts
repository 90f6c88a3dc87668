/** Real sidecars, and a proxy that loses replies. */
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Client, type ClientOptions } from "outrider";

const PYTHON = process.env.PYTHON ?? join(__dirname, "../../../.venv/bin/python");

export class Sidecar {
  readonly folder = mkdtempSync(join(tmpdir(), "outrider-"));
  address = "127.0.0.1:0";
  flags: string[] = [];
  #process: ChildProcess | undefined;
  readonly #clients: Client[] = [];

  constructor(config = "") {
    writeFileSync(join(this.folder, "outrider.yaml"), config);
  }

  /** After a `kill`, it listens on the same address. */
  async start(): Promise<void> {
    const flags = ["--listen", this.address, "--config", "outrider.yaml", ...this.flags];
    const child = spawn(PYTHON, ["-m", "outrider_server", "serve", ...flags], {
      cwd: this.folder,
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.#process = child;
    for await (const line of createInterface(child.stdout)) {
      this.address = line.split(" listening on ")[1]!.trim();
      return;
    }
    throw new Error("the sidecar did not start");
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** A client, by default in a space of its own. */
  connect(options: ClientOptions = {}, address = this.address): Client {
    const client = new Client(address, { space: randomUUID(), ...options });
    this.#clients.push(client);
    return client;
  }

  async remove(): Promise<void> {
    for (const client of this.#clients) client.close();
    await this.kill();
    rmSync(this.folder, { recursive: true });
  }
}

/** Cuts the connection in place of passing on a reply, `losses` times. */
export async function lossyProxy(sidecar: Sidecar) {
  const server = createServer((caller) => {
    const upstream = connect(Number(sidecar.address.split(":")[1]), "127.0.0.1");
    for (const socket of [caller, upstream]) {
      socket.on("error", () => {}).on("close", () => (caller.destroy(), upstream.destroy()));
    }
    caller.pipe(upstream);
    upstream.on("data", (data) => {
      if (proxy.losses && hasDataFrame(data)) {
        proxy.losses--;
        caller.destroy();
      } else caller.write(data);
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const proxy = { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, losses: 0 };
  return proxy;
}

function hasDataFrame(frames: Buffer): boolean {
  for (let at = 0; at + 9 <= frames.length; at += 9 + frames.readUIntBE(at, 3)) {
    if (frames[at + 3] === 0) return true;
  }
  return false;
}

export async function thrown<Kind>(kind: new (...args: never[]) => Kind, call: Promise<unknown>): Promise<Kind> {
  const error = await call.then(
    () => "nothing",
    (error) => error,
  );
  assert.ok(error instanceof kind, `it threw ${error}`);
  return error;
}
