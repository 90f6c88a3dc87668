/** Claims steps, keeps their leases while a handler runs, and reports how it went. */
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";

import { InvalidCall, Refused, Unavailable } from "./errors.js";
import { type Step as Claimed, WorkflowServiceService as workflows } from "./outrider/v1/workflows.js";
import { keepAlive, pause } from "./renewal.js";
import { Done, type Handler, Step } from "./step.js";
import type { Transport } from "./transport.js";

// Short, because stopping lets the claim in flight end by itself: cancelling it could lose a step just leased.
const CLAIM_SECONDS = 1;
// How long stopping waits for a handler to clean up, and for a sidecar that may be down.
const GRACE_SECONDS = 2;
// How many of the large payloads that `for_each` branches share are kept, so that each is sent only once.
const KEPT_PAYLOADS = 16;

export interface Registration {
  agent: string;
  concurrency: number;
  handler: Handler;
}

/** Cancelling implies draining. */
export interface Stopping {
  draining: AbortSignal;
  cancelled: AbortSignal;
}

type Attempt = { task: string; agent: string; step: number; token: number };

/** One replica of one agent. */
export class Worker {
  readonly #handle = randomUUID();
  readonly #running = new Set<Promise<void>>();
  readonly #payloads = new Map<string, string>();
  #slotFreed = () => {};

  constructor(
    private readonly transport: Transport,
    private readonly registration: Registration,
    private readonly stopping: Stopping,
    private readonly warn: (message: string) => void,
  ) {}

  /** Claims steps until it is draining. Those in hand carry on; see `finished`. */
  async run(): Promise<void> {
    while (!this.stopping.draining.aborted) {
      const free = this.registration.concurrency - this.#running.size;
      if (free <= 0) {
        await new Promise<void>((resolve) => (this.#slotFreed = resolve));
        continue;
      }
      for (const claimed of await this.#claim(free)) {
        const attempt = this.#attempt(claimed).finally(() => {
          this.#running.delete(attempt);
          this.#slotFreed();
        });
        this.#running.add(attempt);
      }
    }
  }

  async finished(): Promise<void> {
    await Promise.all(this.#running);
  }

  async #claim(maxSteps: number): Promise<Claimed[]> {
    const { agent } = this.registration;
    const { draining } = this.stopping;
    const fields = { agent, handle: this.#handle, maxSteps, knownPayloads: [...this.#payloads.keys()] };
    const giveBack = ({ steps }: { steps: Claimed[] }) =>
      Promise.all(steps.map(({ task, id, token }) => this.#handBack({ task, agent, step: id, token })));
    try {
      const { steps } = await withGrace(draining, (signal) =>
        this.transport.call(workflows.claimSteps, fields, { wait: CLAIM_SECONDS, signal, giveBack }),
      );
      const whole = steps.map((step) => this.#withPayload(step));
      for (const key of [...this.#payloads.keys()].slice(0, -KEPT_PAYLOADS)) this.#payloads.delete(key);
      return whole;
    } catch (error) {
      if (draining.aborted) return [];
      if (!(error instanceof Unavailable || error instanceof Refused)) throw error;
      if (!(error instanceof Refused && error.reason === "paused")) {
        this.#warn("cannot claim steps, and will try again", error);
      }
      await pause(CLAIM_SECONDS, draining);
      return [];
    }
  }

  #withPayload(step: Claimed): Claimed {
    if (!step.payloadKey) return step;
    const payloadJson = this.#payloads.get(step.payloadKey) ?? step.payloadJson;
    this.#payloads.delete(step.payloadKey); // so that it counts as the newest
    this.#payloads.set(step.payloadKey, payloadJson);
    return { ...step, payloadJson };
  }

  async #attempt(claimed: Claimed): Promise<void> {
    const { agent } = this.registration;
    const { draining, cancelled } = this.stopping;
    const attempt = { task: claimed.task, agent, step: claimed.id, token: claimed.token };
    if (draining.aborted) return this.#handBack(attempt);
    const lost = new AbortController();
    const cancel = () => lost.abort(cancelled.reason);
    cancelled.addEventListener("abort", cancel);
    const renew = (signal: AbortSignal) => this.transport.call(workflows.renewStep, attempt, { signal });
    const stopRenewing = keepAlive(renew, claimed.leaseSeconds, lost);
    try {
      const handling = this.#outcome(new Step(this.transport, agent, claimed, lost.signal));
      // Nothing can stop a handler that ignores its signal, so in the end it is left behind.
      const outcome = await withGrace(lost.signal, (late) => Promise.race([handling, aborted(late)]));
      if (outcome !== undefined && !lost.signal.aborted) await this.#report(attempt, outcome);
      else if (cancelled.aborted) await this.#handBack(attempt);
    } finally {
      stopRenewing();
      cancelled.removeEventListener("abort", cancel);
    }
  }

  /** The handler's result, or why it failed. */
  async #outcome(step: Step): Promise<Done | string> {
    try {
      const returned = await this.registration.handler(step);
      if (returned instanceof Done) return returned;
      const mistake = `the handler must return step.done(...), not ${typeof returned}`;
      if (!step.lost) this.#warn(`failed on task ${JSON.stringify(step.task.id)}`, mistake);
      return mistake;
    } catch (error) {
      if (!step.lost) this.#warn(`failed on task ${JSON.stringify(step.task.id)}`, error);
      return (error instanceof Error ? String(error) : inspect(error)).slice(0, 2000);
    }
  }

  async #report(attempt: Attempt, outcome: Done | string): Promise<void> {
    for (;;) {
      try {
        await withGrace(this.stopping.cancelled, (signal) =>
          outcome instanceof Done
            ? this.transport.call(workflows.completeStep, { ...attempt, ...outcome }, { signal })
            : this.transport.call(workflows.failStep, { ...attempt, error: outcome }, { signal }),
        );
        return;
      } catch (error) {
        if (this.stopping.cancelled.aborted || (error instanceof Refused && error.reason === "stale_step")) return;
        if (error instanceof Unavailable) continue; // the token makes a second try harmless
        this.#warn(`could not report on task ${JSON.stringify(attempt.task)}`, error);
        if (!(outcome instanceof Done && (error instanceof Refused || error instanceof InvalidCall))) return;
        outcome = error.message;
      }
    }
  }

  /** Worth a moment, but not the whole deadline: the lease would run out by itself. */
  async #handBack(attempt: Attempt): Promise<void> {
    const signal = AbortSignal.timeout(GRACE_SECONDS * 1000);
    await this.transport.call(workflows.failStep, { ...attempt, handBack: true }, { signal }).catch(() => {});
  }

  #warn(what: string, error: unknown): void {
    const text = typeof error === "string" ? error : inspect(error);
    const detail = error instanceof Error ? (error.stack ?? String(error)) : text;
    // An error may quote a model's output, which must not drive a terminal.
    const harmless = detail.replace(/[^\P{Cc}\n]/gu, "\ufffd");
    this.warn(`outrider: worker ${JSON.stringify(this.registration.agent)} ${what}: ${harmless}`);
  }
}

/** Runs `work` with a signal that aborts a moment after `stop` does. */
async function withGrace<T>(stop: AbortSignal, work: (late: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const countDown = () => (timer = setTimeout(() => late.abort(), GRACE_SECONDS * 1000));
  if (stop.aborted) countDown();
  else stop.addEventListener("abort", countDown);
  try {
    return await work(late.signal);
  } finally {
    stop.removeEventListener("abort", countDown);
    clearTimeout(timer);
  }
}

function aborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
}
