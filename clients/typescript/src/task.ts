import { Agent } from "./agent.js";
import { Board } from "./board.js";
import { InvalidCall, TimeoutError } from "./errors.js";
import { fromJson, toJson } from "./json.js";
import type { Amounts, CostLine, Mail, Message, TaskOptions, TaskStatus, TraceEntry, Waiting } from "./models.js";
import { BudgetServiceService as budgets } from "./outrider/v1/budgets.js";
import { Reason, Refusal } from "./outrider/v1/common.js";
import { GatewayServiceService as gateway, MessageState } from "./outrider/v1/gateway.js";
import { TaskServiceService as tasks } from "./outrider/v1/tasks.js";
import { WorkflowServiceService as workflows } from "./outrider/v1/workflows.js";
import type { Transport } from "./transport.js";
import { AMOUNTS, type Caller, named, only, refused, status, taskFields } from "./wire.js";

/** A handle on a task. It prints as its id. */
export class Task {
  readonly id: string;
  /** The task's board, with no writer's name. */
  readonly board: Board;
  readonly #transport: Transport;
  readonly #opener: Caller | undefined;

  /** @internal */
  constructor(transport: Transport, id: string, opener?: Caller) {
    // An empty id would mean the space's own board.
    if (!id) throw new InvalidCall("a task's id cannot be empty");
    this.id = id;
    this.board = new Board(transport, { task: id });
    this.#transport = transport;
    this.#opener = opener;
  }

  toString(): string {
    return this.id;
  }

  agent(name: string): Agent {
    return new Agent(this.#transport, this, name);
  }

  /** Opens a sandbox that spends from this task. It can talk to nobody outside; see `Agent.child`. */
  child(name = "", options: TaskOptions = {}): Promise<Task> {
    return this.childOf({ task: this.id }, name, options);
  }

  /** @internal */
  async childOf(opener: Caller, name: string, options: TaskOptions): Promise<Task> {
    const { id } = await this.#transport.call(tasks.openTask, { ...taskFields(name, options), ...opener });
    return new Task(this.#transport, id, opener);
  }

  async status(): Promise<TaskStatus> {
    return status((await this.#transport.call(tasks.getTask, { task: this.id })).status);
  }

  /**
   * A finished workflow's payload, or a finished task's exports.
   * Throws `Refused` if the task was cancelled, or is suspended when `wait` ends; `TimeoutError` if it is still running.
   */
  async result<T = unknown>(options: Waiting = {}): Promise<T> {
    const fields = { ...this.#opener, task: this.id, withResult: true };
    const response = await this.#transport.call(tasks.getTask, fields, only(options, "wait", "signal"));
    const { state, note, stage } = status(response.status);
    if (state === "done") return fromJson(response.resultJson || "null");
    const message = `task ${JSON.stringify(this.id)} is ${state}${note && `: ${note}`}`;
    if (state === "running") {
      const hint = `, at stage ${JSON.stringify(stage)}; is a worker running for the agent that its trace names?`;
      throw new TimeoutError(`${message} after ${options.wait ?? 0} s${stage ? hint : ""}`);
    }
    throw refused(
      Refusal.create({ reason: state === "suspended" ? Reason.TASK_SUSPENDED : Reason.TASK_ENDED, message }),
    );
  }

  /** Ends the task as done, and cancels its unfinished descendants. `exports` becomes its `result`. */
  async finish(exports?: unknown): Promise<void> {
    const exportsJson = exports === undefined ? "" : toJson(exports);
    await this.#transport.call(tasks.finishTask, { task: this.id, exportsJson });
  }

  async cancel(note = ""): Promise<void> {
    await this.#transport.call(tasks.cancelTask, { task: this.id, note });
  }

  /** Removes a finished root task's content, and its descendants', from the store's files. Its totals stay. */
  async purge(options: { removeLabels?: boolean } = {}): Promise<void> {
    await this.#transport.call(tasks.purgeTask, { ...only(options, "removeLabels"), task: this.id });
  }

  /** Runs a workflow task again from a stage, by default the one it is at, with its present payload. */
  async retry(fromStage = "", options: { latestWorkflow?: boolean; dryRun?: boolean } = {}): Promise<void> {
    only(options, "latestWorkflow", "dryRun");
    await this.#transport.call(workflows.retryTask, { ...options, fromStage, task: this.id });
  }

  async raiseLimits(add: Amounts): Promise<void> {
    only(add, ...AMOUNTS);
    await this.#transport.call(budgets.raiseLimits, { task: this.id, add });
  }

  /** Raises or lowers the limits that are given. What is held already may still be spent. */
  async setLimits(to: Amounts): Promise<void> {
    only(to, ...AMOUNTS);
    await this.#transport.call(budgets.raiseLimits, { task: this.id, to });
  }

  /** Who spent what, in this task and its descendants. */
  async cost(): Promise<CostLine[]> {
    let found: CostLine[] = [];
    for (;;) {
      const page = await this.#transport.call(budgets.getCost, { task: this.id, offset: found.length });
      found = found.concat(page.lines);
      if (!page.more) return found;
    }
  }

  /** What happened in this task, oldest first. */
  async trace(): Promise<TraceEntry[]> {
    const found: TraceEntry[] = [];
    for (;;) {
      const page = await this.#transport.call(tasks.getTrace, { task: this.id, afterSequence: found.at(-1)?.sequence });
      for (const { detailsJson, ...rest } of page.entries) found.push({ ...rest, details: fromJson(detailsJson) });
      if (!page.more) return found;
    }
  }

  /** The unacknowledged messages of one agent or of all. Looking at them delivers nothing. */
  async mail(recipient = ""): Promise<Mail[]> {
    const found: Mail[] = [];
    for (;;) {
      const page = await this.#transport.call(gateway.listMail, { task: this.id, recipient, offset: found.length });
      page.messages.forEach((message, at) => found.push({ ...message, state: named(MessageState, page.states[at]!) }));
      if (!page.more) return found;
    }
  }

  async deadLetters(): Promise<Message[]> {
    let found: Message[] = [];
    for (;;) {
      const page = await this.#transport.call(gateway.listDeadLetters, { task: this.id, offset: found.length });
      found = found.concat(page.messages);
      if (!page.more) return found;
    }
  }

  /** Puts these dead letters, or all, back in their mailboxes. Gives how many went. */
  async resendDeadLetters(...ids: string[]): Promise<number> {
    return (await this.#transport.call(gateway.resendDeadLetters, { task: this.id, ids })).resent;
  }
}
