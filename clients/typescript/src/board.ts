import { Conflict, InvalidCall, Locked } from "./errors.js";
import { type LockArguments, withLock } from "./lock.js";
import type { Entry, Lease, Listing, Repeatable, Waiting } from "./models.js";
import { BoardServiceService as board, Write } from "./outrider/v1/board.js";
import { LockServiceService as locks } from "./outrider/v1/locks.js";
import { now, type Transport } from "./transport.js";
import { type Caller, entry, mapOf, only, positive, valueFields } from "./wire.js";

// After this many lost races, `update` queues on the key's lock, since racing on a hot key wastes most attempts.
const RACES = 2;
const POLL_SECONDS = 30;

/** With neither, the key must be absent. */
export interface Condition {
  /** The version last read; 0 for absent. */
  ifVersion?: number;
  overwrite?: boolean;
}

interface Transaction extends Repeatable {
  /** The version that each key was read at; 0 for absent. */
  checks?: Record<string, number>;
  put?: Record<string, unknown>;
  delete?: string[];
  /** Lets it change keys that exist and are not in `checks`. */
  overwrite?: boolean;
  ttl?: number;
}

/** Versioned keys holding a Uint8Array, or anything that JSON can. */
export class Board {
  readonly #transport: Transport;
  readonly #caller: Caller;
  readonly #tokens: Map<string, number>;

  /** @internal */
  constructor(transport: Transport, caller: Caller, tokens = new Map<string, number>()) {
    this.#transport = transport;
    this.#caller = caller;
    this.#tokens = tokens;
  }

  async get<T = unknown>(key: string): Promise<Entry<T> | undefined> {
    const response = await this.#transport.call(board.get, { key, ...this.#caller });
    return response.entry && entry(response.entry);
  }

  /** With neither `ifVersion` nor `overwrite`, only creates. Throws `Conflict` or `Locked`. */
  async put<T>(key: string, value: T, options: Condition & Repeatable & { ttl?: number } = {}): Promise<Entry<T>> {
    const { ttl, ...rest } = only(options, "ifVersion", "overwrite", "ttl", "requestId");
    const fields = { key, ...valueFields(value), ttlSeconds: positive("ttl", ttl), ...condition(rest) };
    const { version, writtenAt } = await this.#transport.call(board.put, { ...fields, ...this.#writer() });
    return { key, value, version, writer: this.#caller.agent ?? "", writtenAt, expiresIn: ttl, deleted: false };
  }

  /** Like a write, it names the version read or asks to overwrite. Gives whether the key was there. */
  async delete(key: string, options: Condition & Repeatable = {}): Promise<boolean> {
    const fields = { key, ...condition(only(options, "ifVersion", "overwrite", "requestId")), ...this.#writer() };
    return (await this.#transport.call(board.delete, fields)).deleted;
  }

  /** Changes several keys at once if every key in `checks` is still at its version. Gives their new version. */
  async transact(transaction: Transaction): Promise<number> {
    const {
      checks,
      put,
      delete: doomed = [],
      overwrite,
      ttl,
      requestId,
    } = only(transaction, "checks", "put", "delete", "overwrite", "ttl", "requestId");
    const ttlSeconds = positive("ttl", ttl);
    const writes = [
      ...[...mapOf(put)].map(([key, value]) => ({ key, ttlSeconds, ...valueFields(value) })),
      ...[doomed].flat().map((key) => ({ key, delete: true })),
    ].map((write) => Write.create({ ...write, overwrite: overwrite || undefined }));
    const fields = { checks: mapOf(checks), writes, requestId, ...this.#writer() };
    return (await this.#transport.call(board.transact, fields)).version;
  }

  /** Writes `change(value)`, or `change(default)` if the key is absent. `change` may be called more than once. */
  update<T>(key: string, change: (old: T) => T | Promise<T>, options: { default: T }): Promise<Entry<T>>;
  update<T>(key: string, change: (old: T | undefined) => T | Promise<T>): Promise<Entry<T>>;
  async update<T>(key: string, change: (old: T) => T | Promise<T>, options: { default?: T } = {}): Promise<Entry<T>> {
    const initial = only(options, "default").default as T;
    // Only the write's own conflict is retried, never one that `change` throws.
    const swap = async (view: Board) => {
      const old = await view.get<T>(key);
      const value = await change(old ? old.value : structuredClone(initial));
      return view.put(key, value, { ifVersion: old?.version, ttl: old?.expiresIn }).catch((error) => {
        if (error instanceof Conflict || (error instanceof Locked && error.reason === "locked")) return error;
        throw error;
      });
    };
    // It must not queue behind its own lock.
    for (let races = 0; races < RACES || [...this.#tokens.keys()].some((held) => key.startsWith(held)); races++) {
      const outcome = await swap(this);
      if (outcome instanceof Locked) break;
      if (!(outcome instanceof Conflict)) return outcome;
    }
    // A view of its own keeps the token from concurrent calls. It can be part of a deadlock only if it holds a lock.
    const caller = { ...this.#caller, handle: this.#tokens.size ? this.#caller.handle : "" };
    const view = new Board(this.#transport, caller, new Map(this.#tokens));
    return view.lock(key, { ttl: 10, wait: this.#transport.timeout }, async () => {
      for (;;) {
        const outcome = await swap(view);
        if (outcome instanceof Locked) throw outcome;
        if (!(outcome instanceof Conflict)) return outcome; // only a TTL can change the key now
      }
    });
  }

  async list<T = unknown>(prefix = ""): Promise<Listing<T>> {
    const found: Entry<T>[] = [];
    let revision: number | undefined;
    for (;;) {
      const fields = { prefix, afterKey: found.at(-1)?.key, ...this.#caller };
      const page = await this.#transport.call(board.listEntries, fields);
      revision ??= page.revision;
      for (const message of page.entries) found.push(entry(message));
      if (!page.more) return Object.assign(found, { revision });
    }
  }

  /** The key's recent versions, newest first. */
  async history<T = unknown>(key: string): Promise<Entry<T | undefined>[]> {
    const found: Entry<T>[] = [];
    for (;;) {
      const fields = { key, beforeVersion: found.at(-1)?.version, ...this.#caller };
      const page = await this.#transport.call(board.getHistory, fields);
      for (const message of page.entries) found.push(entry(message));
      if (!page.more) return found;
    }
  }

  /**
   * Yields each change after a revision (by default, from the first iteration), until `wait` passes without one.
   * A watcher that falls too far behind gets `Refused` with the reason "watch_expired", and should `list` again.
   */
  async *watch<T = unknown>(
    prefix = "",
    options: Waiting & { afterRevision?: number } = {},
  ): AsyncGenerator<Entry<T | undefined>, void> {
    let { afterRevision, wait = Infinity, signal } = only(options, "afterRevision", "wait", "signal");
    const poll = (wait: number) =>
      this.#transport.call(board.watch, { prefix, afterRevision, ...this.#caller }, { wait, signal });
    afterRevision ??= (await poll(0)).nextRevision; // pinned first, so that a reconnection misses nothing
    let quietSince = now();
    for (;;) {
      const left = Math.max(quietSince + wait - now(), 0);
      const { changes, nextRevision } = await poll(Math.min(left, POLL_SECONDS));
      afterRevision = nextRevision;
      for (const change of changes) yield entry(change);
      if (changes.length) quietSince = now();
      else if (left <= POLL_SECONDS) return;
    }
  }

  /** The locks that are held on this board, in key order, with their waiters. */
  async locks(): Promise<Lease[]> {
    let found: Lease[] = [];
    for (;;) {
      const page = await this.#transport.call(locks.listLocks, { afterKey: found.at(-1)?.key, ...this.#caller });
      found = found.concat(page.locks);
      if (!page.more) return found;
    }
  }

  /** Ends a lease whoever holds it. The holder's later writes are refused. */
  async breakLock(key: string): Promise<Lease | undefined> {
    return (await this.#transport.call(locks.breakLock, { key, ...this.#caller })).broken;
  }

  /** Runs `work` under a renewed lock, whose token this handle's writes carry. Throws `Locked` or `Deadlock`. */
  lock<T>(key: string | string[], ...rest: LockArguments<T>): Promise<T> {
    const [options, work] = typeof rest[0] === "function" ? [{}, rest[0]] : [rest[0] ?? {}, rest[1]!];
    return withLock(this.#transport, this.#caller, this.#tokens, key, options, work);
  }

  #writer() {
    return { ...this.#caller, fences: [...this.#tokens].map(([key, token]) => ({ key, token })) };
  }
}

function condition({ ifVersion, overwrite, requestId }: Condition & Repeatable): Condition & Repeatable {
  if (overwrite && ifVersion !== undefined) throw new InvalidCall("give ifVersion or overwrite, not both");
  return { ifVersion, overwrite: overwrite || undefined, requestId };
}
