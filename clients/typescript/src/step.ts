import { Agent } from "./agent.js";
import { fromJson, toJson } from "./json.js";
import type { Step as Claimed } from "./outrider/v1/workflows.js";
import { Task } from "./task.js";
import type { Transport } from "./transport.js";
import { only } from "./wire.js";

/** What `Step.done` gives. */
export class Done {
  constructor(
    readonly resultJson: string,
    readonly stage: string,
  ) {}
}

export type Handler<Payload = Record<string, unknown>, Item = unknown> = (
  step: Step<Payload, Item>,
) => Done | Promise<Done>;

/** One attempt at a step. It is also its agent's handle in the task, so it has `board`, `reserve` and the rest. */
export class Step<Payload = Record<string, unknown>, Item = unknown> extends Agent {
  /** This branch's item, under `for_each`. */
  readonly item: Item;
  readonly attempt: number;
  readonly stage: string;
  /** The stages it may lead to; empty for any. */
  readonly next: string[];
  readonly guidance: string;
  /** Aborts when the lease is lost or the workers are cancelled. Pass it to whatever the handler awaits. */
  readonly signal: AbortSignal;
  readonly #payloadJson: string;
  #payload: Payload | undefined;

  /** @internal */
  constructor(transport: Transport, agent: string, claimed: Claimed, signal: AbortSignal) {
    super(transport, new Task(transport, claimed.task), agent);
    this.item = fromJson(claimed.itemJson || "null");
    this.attempt = claimed.attempt;
    this.stage = claimed.stage;
    this.next = claimed.next;
    this.guidance = claimed.guidance;
    this.signal = signal;
    this.#payloadJson = claimed.payloadJson;
  }

  /** This attempt's own copy. Only what is passed to `done` reaches the task. */
  get payload(): Payload {
    return (this.#payload ??= fromJson<Payload>(this.#payloadJson));
  }

  /** This attempt no longer has the step, so its result will not count. */
  get lost(): boolean {
    return this.signal.aborted;
  }

  /** What a handler returns. `stage` names the stage reached, where the rule leaves a choice. */
  done(result?: unknown, options: { stage?: string } = {}): Done {
    return new Done(result === undefined ? "" : toJson(result), only(options, "stage").stage ?? "");
  }
}
