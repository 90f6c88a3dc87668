import { toJson } from "./json.js";
import type { Amounts, Reason, Refusal } from "./models.js";
import * as common from "./outrider/v1/common.js";
import * as pb from "./outrider/v1/escalations.js";
import { Task } from "./task.js";
import type { Transport } from "./transport.js";
import { AMOUNTS, only, refusal } from "./wire.js";

export interface Signed {
  /** The name of the person who decides, for the trace. */
  decidedBy?: string;
}

export interface Patching extends Signed {
  /** Merged into a workflow's payload first. */
  payload?: object;
}

export interface Mending {
  /** Other items for branches, by each branch's index. */
  mend?: Record<number, unknown>;
  /** The indexes of branches to leave out. */
  skip?: number[];
}

abstract class Question {
  readonly id: number;
  readonly task: Task;
  readonly stage: string;
  readonly openedAt: number;
  readonly expiresIn: number | undefined;
  readonly #transport: Transport;
  readonly #decidingAs: string;

  /** @internal */
  constructor(transport: Transport, message: pb.Escalation, decidingAs = "") {
    ({ id: this.id, stage: this.stage, openedAt: this.openedAt, expiresIn: this.expiresIn } = message);
    this.task = new Task(transport, message.task);
    this.#transport = transport;
    this.#decidingAs = decidingAs;
  }

  protected async decide(guidance: string, { payload, decidedBy }: Patching, fields: Partial<pb.ResolveRequest>) {
    const which = { task: this.task.id, escalation: this.id, agent: this.#decidingAs };
    const decision = { guidance, decidedBy, payloadJson: payload && toJson(payload), ...fields };
    await this.#transport.call(pb.EscalationServiceService.resolve, { ...which, ...decision });
  }
}

/** A question that a workflow asks a person. Choosing is refused once someone else has. */
export class Approval extends Question {
  readonly question: string;
  readonly choices: string[];
  readonly default: string | undefined;

  /** @internal */
  constructor(transport: Transport, message: pb.Escalation) {
    super(transport, message);
    this.question = message.cause!.message;
    this.choices = message.choices;
    this.default = message.defaultChoice || undefined;
  }

  /** The workflow goes on at the stage `choice`. */
  async choose(choice: string, guidance = "", options: Patching = {}): Promise<void> {
    await this.decide(guidance, only(options, "payload", "decidedBy"), { action: pb.Action.CHOOSE, to: choice });
  }
}

/** A suspended task that awaits a decision. Deciding is refused once someone else has. */
export class Escalation extends Question {
  readonly cause: Refusal;
  readonly reason: Reason;
  readonly arbiter: string | undefined;
  /** A task that the arbiter can spend from while it decides. */
  readonly allowanceTask: Task | undefined;
  readonly resumesLeft: number;
  readonly failedBranches: pb.FailedBranch[];

  /** @internal */
  constructor(transport: Transport, message: pb.Escalation, decidingAs: string) {
    super(transport, message, decidingAs);
    this.cause = refusal(message.cause!);
    this.reason = this.cause.reason;
    this.arbiter = message.arbiter || undefined;
    this.allowanceTask = message.allowanceTask ? new Task(transport, message.allowanceTask) : undefined;
    this.resumesLeft = message.resumesLeft;
    this.failedBranches = message.failedBranches;
  }

  /** Carries on with the evidence cleared, and adds the amounts to the task's limits. */
  async resume(guidance = "", options: Patching & Mending & Amounts = {}): Promise<void> {
    const {
      payload,
      decidedBy,
      mend = {},
      skip = [],
      ...add
    } = only(options, "payload", "decidedBy", "mend", "skip", ...AMOUNTS);
    const mends = [
      ...Object.entries(mend).map(([index, item]) => ({ index: Number(index), itemJson: toJson(item) })),
      ...skip.map((index) => ({ index, itemJson: "" })),
    ];
    await this.decide(
      guidance,
      { payload, decidedBy },
      { action: pb.Action.RESUME, add: common.Amounts.create(add), mends },
    );
  }

  /** Resumes a workflow at the stage `to`, or any other task with a message to the agent `to`. */
  async reroute(to: string, guidance = "", options: Patching & Amounts = {}): Promise<void> {
    const { payload, decidedBy, ...add } = only(options, "payload", "decidedBy", ...AMOUNTS);
    await this.decide(
      guidance,
      { payload, decidedBy },
      { action: pb.Action.REROUTE, add: common.Amounts.create(add), to },
    );
  }

  async finish(note = "", options: Patching = {}): Promise<void> {
    await this.decide(note, only(options, "payload", "decidedBy"), { action: pb.Action.FINISH });
  }

  async cancel(note = "", options: Signed = {}): Promise<void> {
    await this.decide(note, only(options, "decidedBy"), { action: pb.Action.CANCEL });
  }

  /** Hands the decision to the next link of the chain. */
  async passOn(note = "", options: Signed = {}): Promise<void> {
    await this.decide(note, only(options, "decidedBy"), { action: pb.Action.PASS_ON });
  }
}
