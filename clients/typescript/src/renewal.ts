import { setTimeout as sleep } from "node:timers/promises";

import { Unavailable } from "./errors.js";

const RENEWALS_PER_TTL = 3;
// A timer that is set for too long fires at once.
const LONGEST_PAUSE_SECONDS = 3600;

/** Sleeps, but no longer than until the signal aborts. */
export async function pause(seconds: number, signal: AbortSignal): Promise<void> {
  await sleep(seconds * 1000, undefined, { signal }).catch(() => {});
}

/** Keeps a lock, a hold or a step's lease alive until the returned function is called, or it aborts `lost`. */
export function keepAlive(
  renew: (signal: AbortSignal) => Promise<unknown>,
  ttl: number,
  lost?: AbortController,
): () => void {
  const stopping = new AbortController();
  const { signal } = stopping;
  void (async () => {
    while (!signal.aborted) {
      await pause(Math.min(ttl / RENEWALS_PER_TTL, LONGEST_PAUSE_SECONDS), signal);
      try {
        if (!signal.aborted) await renew(signal);
      } catch (error) {
        if (error instanceof Unavailable) continue; // while the sidecar is down, its clock stands still
        if (!signal.aborted) lost?.abort(error);
        return;
      }
    }
  })();
  return () => stopping.abort();
}
