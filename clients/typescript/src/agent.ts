import { randomUUID } from "node:crypto";

import { Board } from "./board.js";
import { Hold } from "./hold.js";
import { toText } from "./json.js";
import type { Lock, LockOptions } from "./lock.js";
import type { Named, Repeatable, Spend, TaskOptions, Usage, Verdict, Waiting } from "./models.js";
import { BudgetServiceService as budgets } from "./outrider/v1/budgets.js";
import {
  GatewayServiceService as gateway,
  Kind,
  type Message as Mail,
  MessageState,
  type SendRequest,
} from "./outrider/v1/gateway.js";
import { TaskServiceService as tasks } from "./outrider/v1/tasks.js";
import type { Task } from "./task.js";
import type { Transport } from "./transport.js";
import { type Caller, named, only, positive, refusal, USAGE, verdict } from "./wire.js";

export interface Message extends Mail {
  /** Until this is called, the message may be delivered again. */
  ack(): Promise<void>;
}

interface Charged extends Repeatable {
  /** What to charge, in place of an estimate. Pass 0 if you settle your own holds. */
  tokens?: number;
}

type Work<T> = (lock: Lock) => T | Promise<T>;
type WhichLock = LockOptions & { space?: boolean };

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
    this.spaceBoard = new Board(transport, { ...this.#caller, task: "" });
  }

  /**
   * Runs `work` under a renewed lock on a key of `board`, or with `space` of `spaceBoard`, whose writes carry its token.
   * Throws `Locked` or `Deadlock`.
   */
  lock<T>(key: string, work: Work<T>): Promise<T>;
  lock<T>(key: string, options: WhichLock, work: Work<T>): Promise<T>;
  async lock<T>(key: string, options: WhichLock | Work<T>, work?: Work<T>): Promise<T> {
    if (typeof options === "function") return this.board.lock(key, {}, options);
    const { space, ...rest } = only(options ?? {}, "ttl", "wait", "signal", "space");
    return (space ? this.spaceBoard : this.board).lock(key, rest, work!);
  }

  /** Throws `BudgetExceeded`. `wait` waits for room that others hold, never for room that is spent. */
  async reserve(options: Usage & Waiting & Repeatable & { ttl?: number }): Promise<Hold> {
    const { ttl = 60, wait, signal, ...usage } = only(options, ...USAGE, "ttl", "wait", "signal", "requestId");
    const fields = { ...usage, ttlSeconds: positive("ttl", ttl), ...this.#caller };
    const response = await this.#transport.call(budgets.reserve, fields, { wait, signal });
    return new Hold(this.#transport, this.#caller, response, ttl);
  }

  /** Reserves and settles at once. */
  async charge(usage: Usage & Repeatable): Promise<Spend> {
    const fields = { ...only(usage, ...USAGE, "requestId"), ...this.#caller };
    const { tokens, costMicros, wouldRefuse } = await this.#transport.call(budgets.charge, fields);
    return { tokens, costMicros, overrunTokens: 0, wouldRefuse: wouldRefuse.map(refusal) };
  }

  /** Takes a turn. A refusal is a verdict, not an error. With `deliver: false` it only asks for the verdict. */
  async send(
    to: string,
    text: string,
    options: Charged & { deliver?: boolean; polling?: boolean; vector?: ArrayLike<number> } = {},
  ): Promise<Verdict> {
    const {
      deliver = true,
      vector = [],
      ...rest
    } = only(options, "tokens", "deliver", "polling", "vector", "requestId");
    return this.#judge({ ...rest, to, text, verdictOnly: !deliver, vector: Array.from(vector) });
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
  ): Promise<Message[]> {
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
  async heartbeat(options: { quietFor?: number } = {}): Promise<void> {
    await this.#transport.call(tasks.heartbeat, { quietSeconds: only(options, "quietFor").quietFor, ...this.#caller });
  }

  /** Opens a child task that can talk with this agent. Waiting for its `result` is a wait by this handle. */
  child(name = "", options: TaskOptions = {}): Promise<Task> {
    return this.task.childOf(this.#caller, name, options);
  }

  async #judge(fields: Partial<SendRequest>): Promise<Verdict> {
    return verdict(await this.#transport.exchange(gateway.send, { ...fields, ...this.#caller }));
  }
}
