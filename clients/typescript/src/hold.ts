import { Refused } from "./errors.js";
import type { Refusal, Spend, Usage } from "./models.js";
import { BudgetServiceService as budgets, type ReserveResponse } from "./outrider/v1/budgets.js";
import { keepAlive } from "./renewal.js";
import type { Transport } from "./transport.js";
import { type Caller, only, refusal, USAGE, usageFields } from "./wire.js";

/** Room in a budget, kept for one call. */
export class Hold {
  readonly id: number;
  readonly tokens: number;
  readonly wouldRefuse: Refusal[];
  readonly #transport: Transport;
  readonly #fields: Caller & { hold: number };
  readonly #ttl: number;
  #ended = false;

  /** @internal */
  constructor(transport: Transport, caller: Caller, response: ReserveResponse, ttl: number) {
    this.id = response.hold;
    this.tokens = response.tokens;
    this.wouldRefuse = response.wouldRefuse.map(refusal);
    this.#transport = transport;
    this.#fields = { hold: this.id, ...caller };
    this.#ttl = ttl;
  }

  /** Records what was really used, even if that is more than was held, or the hold or its task has ended. */
  async settle(usage: Usage & { estimated?: boolean } = {}): Promise<Spend> {
    const fields = { ...usageFields(only(usage, ...USAGE, "estimated")), ...this.#fields };
    const { tokens, costMicros, overrunTokens } = await this.#transport.call(budgets.settle, fields);
    this.#ended = true;
    return { tokens, costMicros, overrunTokens, wouldRefuse: [] };
  }

  async release(): Promise<void> {
    await this.#transport.call(budgets.releaseHold, this.#fields);
    this.#ended = true;
  }

  async renew(): Promise<void> {
    await this.#transport.call(budgets.renewHold, this.#fields);
  }

  /** Renews the hold while `work` runs. If that throws it is released; if it is left open, settled at what it held. */
  async use<T>(work: (hold: Hold) => T | Promise<T>): Promise<T> {
    const stopRenewing = keepAlive(
      (signal) => this.#transport.call(budgets.renewHold, this.#fields, { signal }),
      this.#ttl,
    );
    let result: T;
    try {
      result = await work(this);
    } catch (error) {
      // A sidecar that is down must not hide the work's own error.
      if (!this.#ended) await this.release().catch(() => {});
      throw error;
    } finally {
      stopRenewing();
    }
    if (!this.#ended) {
      await this.settle().catch((error) => {
        if (!(error instanceof Refused)) throw error;
      });
    }
    return result;
  }
}
