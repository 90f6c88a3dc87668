/** What calls take and give. Durations are seconds, and times are seconds since the Unix epoch. */
import type { Billing } from "./outrider/v1/budgets.js";
import type { CostLine } from "./outrider/v1/budgets.js";
import type { Message, MessageState } from "./outrider/v1/gateway.js";
import type * as common from "./outrider/v1/common.js";
import type * as tasks from "./outrider/v1/tasks.js";

export type { CostLine, Message };
export type { Concern } from "./outrider/v1/cluster.js";
export type { Amounts, Evidence, Lease, Limit, Wait } from "./outrider/v1/common.js";

/** A value from a newer sidecar is "unknown". */
export type Named<Enum> = Lowercase<Exclude<keyof Enum & string, "UNSPECIFIED">> | "unknown";
export type Reason = Named<typeof common.Reason>;
export type State = Named<typeof tasks.TaskState>;

/** One version of a key. `T` is the caller's claim about the value, and is not checked. */
export interface Entry<T = unknown> {
  key: string;
  value: T;
  version: number;
  writer: string;
  /** On the space's board: the task that the writer worked in. */
  writerTask?: string;
  writtenAt: number;
  expiresIn: number | undefined;
  /** Only in `watch` and `history`. The value is then undefined. */
  deleted: boolean;
}

/** Entries in key order, with the revision to `watch` from. */
export type Listing<T = unknown> = Entry<T>[] & { revision: number };

export interface Refusal extends Omit<common.Refusal, "reason" | "current"> {
  reason: Reason;
  current: Entry | undefined;
}

/** `advice` is fit to show the model, and may come with an allowed message, as a warning. */
export interface Verdict {
  allowed: boolean;
  reason: Reason | undefined;
  advice: string;
  evidence: common.Evidence | undefined;
  remaining: common.Amounts;
  tokens: number;
  messageIds: string[];
  refusal: Refusal | undefined;
  warnings: Refusal[];
  wouldRefuse: Refusal[];
  /** It went to a name that no agent has been seen to use. */
  unknownRecipient: boolean;
}

export interface Usage {
  /** By default, input plus output. */
  tokens?: number;
  inputTokens?: number;
  outputTokens?: number;
  cachedTokens?: number;
  model?: string;
  /** What else decides the price, such as cache writes and the service tier. */
  billing?: Partial<Billing>;
}

export interface Spend {
  tokens: number;
  costMicros: number;
  overrunTokens: number;
  wouldRefuse: Refusal[];
}

export interface Repeatable {
  /** A repeat with this id, even from another process, gets the first reply and changes nothing. */
  requestId?: string;
}

export interface Waiting {
  /** How many seconds the call may wait; by default it answers at once. */
  wait?: number;
  /** Gives up the call, which rejects with the signal's reason and may have taken effect. */
  signal?: AbortSignal;
}

export interface TaskOptions {
  profile?: string;
  maxTokens?: number;
  maxTurns?: number;
  maxToolCalls?: number;
  maxCostMicros?: number;
  maxTime?: number;
  maxDepth?: number;
  maxDescendants?: number;
  /** Puts a root task in shadow mode. */
  shadow?: boolean;
  labels?: Record<string, string>;
  /** The first entries of its board. */
  inputs?: Record<string, unknown>;
}

type Figures = "limits" | "spent" | "held" | "remaining";

export interface TaskStatus
  extends Omit<tasks.TaskStatus, Figures | "state" | "labels" | "stops">, Record<Figures, common.Amounts> {
  state: State;
  tokensSpent: number;
  labels: Record<string, string>;
  stops: (Omit<tasks.Stop, "reason"> & { reason: Reason })[];
}

export interface TraceEntry extends Omit<tasks.TraceEntry, "detailsJson"> {
  details: Record<string, unknown>;
}

/** An unacknowledged message, and how far it has got. */
export interface Mail extends Message {
  state: Named<typeof MessageState>;
}

/** What was spent under one combination of values, which are given by the fields that were asked for. */
export interface UsageRow {
  values: Record<string, string>;
  tokens: number;
  costMicros: number;
  currency: string;
}
