import { InvalidCall, Refused } from "./errors.js";
import type { Waiting } from "./models.js";
import { LockServiceService as locks } from "./outrider/v1/locks.js";
import { keepAlive } from "./renewal.js";
import type { Transport } from "./transport.js";
import { type Caller, only, positive } from "./wire.js";

export interface LockOptions extends Waiting {
  /** How many seconds the lease outlasts its last renewal; 30 by default. */
  ttl?: number;
  /** Each key covers every key that starts with it. */
  prefix?: boolean;
}

export interface Lock {
  readonly key: string;
  /** The fencing token: higher for every later acquisition. */
  readonly token: number;
  /** The lease lapsed or was broken. */
  readonly lost: boolean;
  /** Aborts when it is lost. */
  readonly signal: AbortSignal;
}

type Work<T> = (lock: Lock) => T | Promise<T>;
export type LockArguments<T> = [work: Work<T>] | [options: LockOptions, work: Work<T>];

/** Runs `work` under a renewed lease, whose token is in `tokens` meanwhile. */
export async function withLock<T>(
  transport: Transport,
  caller: Caller,
  tokens: Map<string, number>,
  wanted: string | string[],
  options: LockOptions,
  work: Work<T>,
): Promise<T> {
  if (typeof work !== "function") throw new InvalidCall("lock takes the function to run while it is held");
  const { ttl = 30, prefix, ...waiting } = only(options, "ttl", "prefix", "wait", "signal");
  const keys = Array.isArray(wanted) ? [...new Set(wanted)] : [wanted];
  const [key = "", ...moreKeys] = keys;
  const named = { key, moreKeys, ...caller };
  const { token } = await transport.call(
    locks.acquireLock,
    { ...named, prefix, ttlSeconds: positive("ttl", ttl) },
    { ...waiting, giveBack: ({ token }) => transport.call(locks.releaseLock, { ...named, token }) },
  );
  const lease = { ...named, token };
  const lost = new AbortController();
  const stopRenewing = keepAlive((signal) => transport.call(locks.renewLock, lease, { signal }), ttl, lost);
  for (const each of keys) tokens.set(each, token);
  let failed = false;
  try {
    return await work({
      key,
      token,
      signal: lost.signal,
      get lost() {
        return lost.signal.aborted;
      },
    });
  } catch (error) {
    failed = true;
    throw error;
  } finally {
    stopRenewing();
    for (const each of keys) if (tokens.get(each) === token) tokens.delete(each);
    await transport.call(locks.releaseLock, lease).catch((error) => {
      if (error instanceof Refused) lost.abort(error);
      else if (!failed) throw error; // the work's own error says more, and the lease lapses by itself
    });
  }
}
