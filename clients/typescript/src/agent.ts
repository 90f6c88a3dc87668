import { randomUUID } from "node:crypto";

import { Board } from "./board.js";
import { Hold } from "./hold.js";
import { toText } from "./json.js";
import type { LockArguments } from "./lock.js";
import type { Named, Repeatable, Spend, TaskOptions, Usage, Verdict, Waiting } from "./models.js";
import { BudgetServiceService as budgets } from "./outrider/v1/budgets.js";
import {
  GatewayServiceService as gateway,
  Kind,
  type Message,
  MessageState,
  type SendRequest,
} from "./outrider/v1/gateway.js";
import { TaskServiceService as tasks } from "./outrider/v1/tasks.js";
import type { Task } from "./task.js";
import type { Transport } from "./transport.js";
import { type Caller, named, only, positive, refusal, USAGE, usageFields, verdict } from "./wire.js";

export interface ReceivedMessage extends Message {
  /** Until this is called, the message may be delivered again. */
  ack(): Promise<void>;
}

interface Charged extends Repeatable {
  /** What to charge, in place of an estimate. Pass 0 if you settle your own holds. */
  tokens?: number;
}

/** Make one for each thread of control: handles with one name are replicas, and share a mailbox. */
export class Agent {
  readonly task: Task;
  readonly name: string;
  readonly board: Board;
  readonly spaceBoard: Board;
  readonly #transport: Transport;
  readonly #caller: Caller;

  /** @internal */
  constructor(transport: Transport, task: Task, name: string) {
    this.task = task;
    this.name = name;
    this.#transport = transport;
    this.#caller = { task: task.id, agent: name, handle: randomUUID() };
    this.board = new Board(transport, this.#caller);
    this.spaceBoard = new Board(transport, { ...this.#caller, task: "", agentTask: task.id });
  }

  /** Short for `board.lock`. */
  lock<T>(key: string | string[], ...rest: LockArguments<T>): Promise<T> {
    return this.board.lock(key, ...rest);
  }

  /** Throws `BudgetExceeded`. `wait` waits for room that others hold, never for room that is spent. */
  async reserve(options: Usage & Waiting & Repeatable & { ttl?: number }): Promise<Hold> {
    const { ttl = 60, wait, signal, ...usage } = only(options, ...USAGE, "ttl", "wait", "signal", "requestId");
    const fields = { ...usageFields(usage), ttlSeconds: positive("ttl", ttl), ...this.#caller };
    // A hold that was asked for under a `requestId` stays, for its repeat to find.
    const release = ({ hold }: { hold: number }) =>
      this.#transport.call(budgets.releaseHold, { hold, ...this.#caller });
    const giveBack = usage.requestId ? undefined : release;
    const response = await this.#transport.call(budgets.reserve, fields, { wait, signal, giveBack });
    return new Hold(this.#transport, this.#caller, response, ttl);
  }

  /** Reserves and settles at once. */
  async charge(usage: Usage & Repeatable): Promise<Spend> {
    const fields = { ...usageFields(only(usage, ...USAGE, "requestId")), ...this.#caller };
    const { tokens, costMicros, wouldRefuse } = await this.#transport.call(budgets.charge, fields);
    return { tokens, costMicros, overrunTokens: 0, wouldRefuse: wouldRefuse.map(refusal) };
  }

  /** Takes a turn. A refusal is a verdict, not an error. With `verdictOnly` it only asks for the verdict. */
  async send(
    to: string,
    text: string,
    options: Charged & { verdictOnly?: boolean; polling?: boolean; vector?: ArrayLike<number> } = {},
  ): Promise<Verdict> {
    const { vector = [], ...rest } = only(options, "tokens", "verdictOnly", "polling", "vector", "requestId");
    return this.#judge({ ...rest, to, text, vector: Array.from(vector) });
  }

  /** Asks whether a tool may be called. Declare `polling` for a call that is meant to be repeated. */
  async toolCall(
    tool: string,
    args: unknown = "",
    options: Charged & { callId?: string; polling?: boolean } = {},
  ): Promise<Verdict> {
    only(options, "tokens", "callId", "polling", "requestId");
    return this.#judge({ ...options, to: tool, kind: Kind.TOOL_CALL, text: toText(args) });
  }

  /** Reports what a tool gave back, by which a repeated call is told from progress. */
  async toolResult(
    tool: string,
    result: unknown,
    options: Charged & { callId?: string; failed?: boolean } = {},
  ): Promise<Verdict> {
    only(options, "tokens", "callId", "failed", "requestId");
    return this.#judge({ ...options, to: tool, kind: Kind.TOOL_RESULT, text: toText(result ?? null) });
  }

  /** Empty if `wait` runs out. Waiting for one `sender` may throw `Deadlock`. */
  async receive(
    options: Waiting & { sender?: string; maxMessages?: number; ackTimeout?: number } = {},
  ): Promise<ReceivedMessage[]> {
    const { sender, maxMessages, ackTimeout, ...waiting } = only(
      options,
      "wait",
      "signal",
      "sender",
      "maxMessages",
      "ackTimeout",
    );
    const fields = { sender, maxMessages, ackTimeoutSeconds: positive("ackTimeout", ackTimeout), ...this.#caller };
    const { messages } = await this.#transport.call(gateway.receive, fields, waiting);
    return messages.map((message) => ({
      ...message,
      ack: async () => {
        await this.#transport.call(gateway.acknowledge, { ids: [message.id], ...this.#caller });
      },
    }));
  }

  /** How far one of a verdict's `messageIds` has got. */
  async messageState(id: string): Promise<Named<typeof MessageState>> {
    return named(MessageState, (await this.#transport.call(gateway.getMessageState, { id, ...this.#caller })).state);
  }

  /** Tells the watchdog that the task is alive, and to expect nothing for `quietFor` seconds. */
  async heartbeat(options: { quietFor?: number; awaitsPerson?: boolean } = {}): Promise<void> {
    const { quietFor, awaitsPerson } = only(options, "quietFor", "awaitsPerson");
    await this.#transport.call(tasks.heartbeat, {
      quietForSeconds: quietFor,
      awaitsPerson,
      ...this.#caller,
    });
  }

  /** Opens a child task that can talk with this agent. Waiting for its `result` is a wait by this handle. */
  child(name = "", options: TaskOptions = {}): Promise<Task> {
    return this.task.childOf(this.#caller, name, options);
  }

  async #judge(fields: Partial<SendRequest>): Promise<Verdict> {
    return verdict(await this.#transport.exchange(gateway.send, { ...fields, ...this.#caller }));
  }
}
