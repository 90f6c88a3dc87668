import { InvalidCall, Refused } from "./errors.js";
import type { Waiting } from "./models.js";
import { LockServiceService as locks } from "./outrider/v1/locks.js";
import { keepAlive } from "./renewal.js";
import type { Transport } from "./transport.js";
import { type Caller, only, positive } from "./wire.js";

export interface LockOptions extends Waiting {
  /** How many seconds the lease outlasts its last renewal; 30 by default. */
  ttl?: number;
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
  key: string,
  options: LockOptions,
  work: Work<T>,
): Promise<T> {
  if (typeof work !== "function") throw new InvalidCall("lock takes the function to run while it is held");
  const { ttl = 30, ...waiting } = only(options, "ttl", "wait", "signal");
  const { token } = await transport.call(
    locks.acquireLock,
    { key, ttlSeconds: positive("ttl", ttl), ...caller },
    { ...waiting, giveBack: ({ token }) => transport.call(locks.releaseLock, { key, token, ...caller }) },
  );
  const lease = { key, token, ...caller };
  const lost = new AbortController();
  const stopRenewing = keepAlive((signal) => transport.call(locks.renewLock, lease, { signal }), ttl, lost);
  tokens.set(key, token);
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
    if (tokens.get(key) === token) tokens.delete(key);
    await transport.call(locks.releaseLock, lease).catch((error) => {
      if (error instanceof Refused) lost.abort(error);
      else if (!failed) throw error; // the work's own error says more, and the lease lapses by itself
    });
  }
}
