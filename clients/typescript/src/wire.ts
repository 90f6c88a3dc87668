/** Between the contract's messages and the client's models. */
import { BudgetExceeded, Conflict, Deadlock, InvalidCall, Locked, Refused } from "./errors.js";
import { fromJson, toJson } from "./json.js";
import type { Entry, Named, Reason, Refusal, TaskOptions, TaskStatus, Usage, Verdict } from "./models.js";
import { Billing } from "./outrider/v1/budgets.js";
import * as common from "./outrider/v1/common.js";
import type { SendResponse } from "./outrider/v1/gateway.js";
import * as tasks from "./outrider/v1/tasks.js";

/** Who is calling. */
export interface Caller {
  task: string;
  agent?: string;
  handle?: string;
  agentTask?: string;
}

const ERRORS: Partial<Record<Reason, typeof Refused>> = {
  conflict: Conflict,
  locked: Locked,
  lock_lost: Locked,
  deadlock: Deadlock,
  token_limit: BudgetExceeded,
  turn_limit: BudgetExceeded,
  tool_call_limit: BudgetExceeded,
  cost_limit: BudgetExceeded,
  time_limit: BudgetExceeded,
  space_budget: BudgetExceeded,
  label_budget: BudgetExceeded,
  held: BudgetExceeded,
  depth_limit: BudgetExceeded,
  descendant_limit: BudgetExceeded,
};

/** On the wire 0 means "the default", which is not what a caller who computed it wants. */
export function positive<Seconds extends number | undefined>(name: string, seconds: Seconds): Seconds {
  if (seconds === undefined || (Number.isFinite(seconds) && seconds > 0)) return seconds;
  throw new InvalidCall(`${name} must be a number of seconds above 0, not ${seconds}`);
}

/** Without a compiler to catch them, `reserve(800)` would hold nothing and `max_tokens` would limit nothing. */
export function only<Options extends object>(options: Options, ...names: (keyof Options & string)[]): Options {
  const expected = `the options are { ${names.join(", ")} }`;
  if (typeof options !== "object" || options === null) throw new InvalidCall(`${expected}, not a ${typeof options}`);
  const unknown = Object.keys(options).find((name) => !(names as string[]).includes(name));
  if (unknown !== undefined) throw new InvalidCall(`unknown option ${JSON.stringify(unknown)}; ${expected}`);
  return options;
}

export const AMOUNTS = ["tokens", "turns", "toolCalls", "costMicros", "time"] as const;
export const USAGE = ["tokens", "inputTokens", "outputTokens", "cachedTokens", "model", "billing"] as const;

export function usageFields<Given extends Usage>({ billing, ...counts }: Given) {
  return { ...counts, billing: billing && Billing.create(billing) };
}

export function valueFields(value: unknown): { json: string } | { data: Uint8Array } {
  return value instanceof Uint8Array ? { data: value } : { json: toJson(value) };
}

export function mapOf<Value>(record: Record<string, Value> = {}): Map<string, Value> {
  return new Map(record instanceof Map ? record : Object.entries(record));
}

/** A choice by no labels at all must not stand for everything. */
export function someLabels(labels: Record<string, string>): Map<string, string> {
  const chosen = mapOf(labels);
  if (!chosen.size) throw new InvalidCall("give at least one label");
  return chosen;
}

export function taskFields(name: string, options: TaskOptions): Partial<tasks.OpenTaskRequest> {
  const { maxTokens, maxTurns, maxToolCalls, maxCostMicros, maxTime, labels, inputs, ...rest } = only(
    options,
    "profile",
    "maxTokens",
    "maxTurns",
    "maxToolCalls",
    "maxCostMicros",
    "maxTime",
    "maxDepth",
    "maxDescendants",
    "shadow",
    "labels",
    "inputs",
  );
  return {
    ...rest,
    name,
    limits: {
      tokens: maxTokens,
      turns: maxTurns,
      toolCalls: maxToolCalls,
      costMicros: maxCostMicros,
      time: maxTime,
    },
    labels: mapOf(labels),
    inputsJson: new Map([...mapOf(inputs)].map(([key, value]) => [key, toJson(value)])),
  };
}

export function named<Enum extends Record<number, string>>(names: Enum, value: number): Named<Enum> {
  return (names[value]?.toLowerCase() ?? "unknown") as Named<Enum>;
}

export function entry<T>({ json, data, expiresIn, writerTask, ...rest }: common.Entry): Entry<T> {
  const value = (json === undefined ? data : fromJson(json)) as T;
  return { ...rest, value, expiresIn: expiresIn || undefined, ...(writerTask && { writerTask }) };
}

export function refusal(message: common.Refusal): Refusal {
  const { reason, current } = message;
  return { ...message, reason: named(common.Reason, reason), current: current && entry(current) };
}

export function refused(message: common.Refusal): Refused {
  const facts = refusal(message);
  return new (ERRORS[facts.reason] ?? Refused)(facts);
}

export function verdict(response: SendResponse): Verdict {
  const { allowed, advice, remaining = {}, tokens, messageIds } = response;
  const facts = response.refusal && refusal(response.refusal);
  return {
    allowed,
    reason: facts?.reason,
    advice,
    evidence: facts?.evidence,
    remaining,
    tokens,
    messageIds,
    refusal: facts,
    warnings: response.warnings.map(refusal),
    wouldRefuse: response.wouldRefuse.map(refusal),
    unknownRecipient: response.unknownRecipient,
  };
}

export function status(message = tasks.TaskStatus.create()): TaskStatus {
  const { limits = {}, spent = {}, held = {}, remaining = {} } = message;
  return {
    ...message,
    limits,
    spent,
    held,
    remaining,
    state: named(tasks.TaskState, message.state),
    tokensSpent: spent.tokens ?? 0,
    labels: Object.fromEntries(message.labels),
    stops: message.stops.map((stop) => ({ ...stop, reason: named(common.Reason, stop.reason) })),
  };
}
