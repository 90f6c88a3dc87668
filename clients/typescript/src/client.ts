import { setMaxListeners } from "node:events";

import { Board } from "./board.js";
import { type Credentials, metadataFor, openChannel } from "./connection.js";
import { InvalidCall, OutriderError } from "./errors.js";
import { Approval, Escalation } from "./escalation.js";
import { toJson } from "./json.js";
import type { Concern, State, TaskOptions, TaskStatus, UsageRow, Waiting } from "./models.js";
import { ClusterServiceService as cluster } from "./outrider/v1/cluster.js";
import * as questions from "./outrider/v1/escalations.js";
import { SpaceServiceService as spaces } from "./outrider/v1/spaces.js";
import { TaskServiceService as tasks, TaskState } from "./outrider/v1/tasks.js";
import { WorkflowServiceService as workflows } from "./outrider/v1/workflows.js";
import type { Handler } from "./step.js";
import { Task } from "./task.js";
import { Transport } from "./transport.js";
import { mapOf, only, positive, someLabels, status, taskFields } from "./wire.js";
import { type Registration, Worker } from "./worker.js";

const DEFAULT_ADDRESS = "127.0.0.1:7411";
const OPTIONS = ["space", "timeout", "token", "tls", "tlsCa", "clientCert", "clientKey"] as const;

type Labels = Record<string, string>;

/** In seconds since the Unix epoch. */
interface Period {
  since?: number;
  until?: number;
}

export interface ClientOptions extends Credentials {
  space?: string;
  /** Calls are retried safely for this many seconds (30), plus any `wait`, and then throw `Unavailable`. */
  timeout?: number;
}

/** A connection to one space of a sidecar. */
export class Client {
  /** The space's board. */
  readonly board: Board;
  readonly #transport: Transport;
  readonly #registrations: Registration[] = [];
  #run: { draining: AbortController; cancelled: AbortController } | undefined;

  /** `address` is HOST:PORT or unix:PATH; by default $OUTRIDER_ADDRESS, else 127.0.0.1:7411. */
  constructor(address?: string, options: ClientOptions = {}) {
    address ??= process.env.OUTRIDER_ADDRESS || DEFAULT_ADDRESS;
    const { space = "default", timeout = 30, ...credentials } = only(options, ...OPTIONS);
    const channel = openChannel(address, credentials);
    this.#transport = new Transport(channel, metadataFor(credentials), address, space, positive("timeout", timeout));
    this.board = new Board(this.#transport, { task: "" });
  }

  /** Ends its waits and its workers. A program that never calls it still exits. */
  close(): void {
    this.#cancelWorkers(new OutriderError("the client was closed"));
    this.#transport.close();
  }

  /** A handle on a task that has been opened. It makes no call. */
  task(id: string): Task {
    return new Task(this.#transport, id);
  }

  /** Limits that are not given come from the profile. Opening a task again changes nothing. */
  openTask(options?: TaskOptions): Promise<Task>;
  openTask(id: string, options?: TaskOptions): Promise<Task>;
  async openTask(id: string | TaskOptions = "", options: TaskOptions = {}): Promise<Task> {
    const fields = typeof id === "string" ? taskFields(id, options) : taskFields("", id);
    return this.task((await this.#transport.call(tasks.openTask, fields)).id);
  }

  /** Root tasks, archived ones too, or the descendants of the task `under`. Newest first. */
  async *tasks(
    options: Period & { state?: State; labels?: Labels; under?: string } = {},
  ): AsyncGenerator<TaskStatus, void> {
    const { state, labels, under, ...period } = only(options, "state", "labels", "since", "until", "under");
    const wanted = state ? TaskState[state.toUpperCase() as keyof typeof TaskState] : undefined;
    if (state && !wanted) throw new InvalidCall(`there is no state ${JSON.stringify(state)}`);
    const fields = { ...period, task: under, state: wanted, labels: mapOf(labels) };
    let pageToken = 0;
    do {
      const page = await this.#transport.call(tasks.listTasks, { ...fields, pageToken });
      for (const message of page.tasks) yield status(message);
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** Starts a workflow. With an `id`, starting it again changes nothing. */
  async start(
    workflow = "default",
    options: { id?: string; payload?: object; labels?: Record<string, string> } = {},
  ): Promise<Task> {
    const { id, payload = {}, labels } = only(options, "id", "payload", "labels");
    const fields = { workflow, id, payloadJson: toJson(payload), labels: mapOf(labels) };
    return this.task((await this.#transport.call(workflows.startWorkflow, fields)).id);
  }

  /** Open escalations, oldest first. An `arbiter` gets only its own, and decides them within its allowance. */
  async escalations(options: Waiting & { arbiter?: string } = {}): Promise<Escalation[]> {
    const { arbiter = "", ...waiting } = only(options, "arbiter", "wait", "signal");
    const found = await this.#questions({ agent: arbiter }, waiting);
    return found.map((message) => new Escalation(this.#transport, message, arbiter));
  }

  /** The questions that workflows are asking people, oldest first. They are not among the `escalations`. */
  async approvals(options: Waiting = {}): Promise<Approval[]> {
    const found = await this.#questions({ approvals: true }, only(options, "wait", "signal"));
    return found.map((message) => new Approval(this.#transport, message));
  }

  async #questions(fields: Partial<questions.ListEscalationsRequest>, waiting: Waiting) {
    let found: questions.Escalation[] = [];
    for (let more = true; more; waiting = { signal: waiting.signal }) {
      const request = { ...fields, afterId: found.at(-1)?.id };
      const page = await this.#transport.call(questions.EscalationServiceService.listEscalations, request, waiting);
      [found, more] = [found.concat(page.escalations), page.more];
    }
    return found;
  }

  /** Holds the space, one agent, or the tasks with `labels`: nothing new is reserved, sent or claimed. */
  async pause(agent = "", options: { note?: string; labels?: Labels } = {}): Promise<void> {
    const { note, labels } = only(options, "note", "labels");
    await this.#transport.call(spaces.pause, { agent, note, labels: labels && someLabels(labels) });
  }

  /** Gives whether it was paused. */
  async unpause(agent = "", options: { labels?: Labels } = {}): Promise<boolean> {
    const { labels } = only(options, "labels");
    return (await this.#transport.call(spaces.unpause, { agent, labels: labels && someLabels(labels) })).wasPaused;
  }

  /** Cancels every unfinished root task that has all these labels, and gives how many. */
  async cancel(note: string, options: { labels: Labels }): Promise<number> {
    const labels = someLabels(only(options, "labels").labels);
    return (await this.#transport.call(tasks.cancelTask, { note, labels }, { alone: true })).count;
  }

  /** Purges every finished root task that has all these labels. Gives how many, and how many are unfinished. */
  async purge(options: { labels: Labels; removeLabels?: boolean }): Promise<{ count: number; unfinished: number }> {
    const { labels, removeLabels } = only(options, "labels", "removeLabels");
    const fields = { labels: someLabels(labels), removeLabels };
    const { count, unfinished } = await this.#transport.call(tasks.purgeTask, fields, { alone: true });
    return { count, unfinished };
  }

  /** Deletes all that this client's space holds, and gives whether there was such a space. */
  async deleteSpace(options: { force?: boolean } = {}): Promise<boolean> {
    return (await this.#transport.call(spaces.deleteSpace, only(options, "force"))).deleted;
  }

  /** The names of all spaces that the token covers. This and the next two need a monitor or a supervisor. */
  async spaces(): Promise<string[]> {
    const names: string[] = [];
    for (;;) {
      const page = await this.#transport.exchange(cluster.getStatus, { afterSpace: names.at(-1) });
      for (const { name } of page.spaces) names.push(name);
      if (!page.more) return names;
    }
  }

  /** What is stuck, held or nearly used up, in all spaces, the gravest kind first. */
  async overview(): Promise<Concern[]> {
    return (await this.#transport.exchange(cluster.getStatus, { withConcerns: true })).concerns;
  }

  /** What all spaces spent, the most first, by any of "space", "model", "agent", "day" and "label:NAME". */
  async usage(by: string[] = [], options: Period & { space?: string } = {}): Promise<UsageRow[]> {
    const { space = "", ...period } = only(options, "since", "until", "space");
    const rows: UsageRow[] = [];
    for (;;) {
      const page = await this.#transport.exchange(cluster.getUsage, { ...period, by, space, offset: rows.length });
      for (const row of page.rows) {
        const values = Object.fromEntries(by.map((field, at) => [field, row.values[at]!]));
        rows.push({ ...row, values, currency: page.currency });
      }
      if (!page.more) return rows;
    }
  }

  /** Registers a handler for an agent's steps. It returns `step.done(...)`; throwing fails the attempt. */
  worker<Payload = Record<string, unknown>, Item = unknown>(
    agent: string,
    handler: Handler<Payload, Item>,
    options: { concurrency?: number } = {},
  ): void {
    const { concurrency = 1 } = only(options, "concurrency");
    if (!agent || typeof handler !== "function" || !Number.isInteger(concurrency) || concurrency < 1) {
      throw new InvalidCall('use it as worker("name", handler, { concurrency }), with a concurrency of at least 1');
    }
    if (this.#run) throw new InvalidCall("register every worker before runWorkers");
    this.#registrations.push({ agent, concurrency, handler: handler as Handler });
  }

  /**
   * Runs the registered handlers, through restarts of the sidecar, until drained or sent SIGTERM.
   * Aborting `signal` ends it sooner: the steps in hand are aborted and handed back.
   */
  async runWorkers(options: { signal?: AbortSignal; warn?: (message: string) => void } = {}): Promise<void> {
    const { signal, warn = console.warn } = only(options, "signal", "warn");
    if (!this.#registrations.length) throw new InvalidCall("there are no workers to run; register one with worker()");
    if (this.#run) throw new InvalidCall("this client's workers are already running");
    if (signal?.aborted) return;
    this.#run = { draining: new AbortController(), cancelled: new AbortController() };
    const stopping = { draining: this.#run.draining.signal, cancelled: this.#run.cancelled.signal };
    setMaxListeners(Infinity, stopping.draining, stopping.cancelled);
    const drain = () => this.drain();
    const cancel = () => this.#cancelWorkers(signal?.reason);
    process.once("SIGTERM", drain);
    signal?.addEventListener("abort", cancel);
    const workers = this.#registrations.map((each) => new Worker(this.#transport, each, stopping, warn));
    // One that cannot go on, as with a wrong token, drains the rest before its error is thrown.
    const outcomes = await Promise.allSettled(workers.map((worker) => worker.run().finally(drain)));
    outcomes.push(...(await Promise.allSettled(workers.map((worker) => worker.finished()))));
    process.off("SIGTERM", drain);
    signal?.removeEventListener("abort", cancel);
    this.#run = undefined;
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** As SIGTERM does: `runWorkers` claims no more steps, finishes those in hand, and returns. */
  drain(): void {
    this.#run?.draining.abort();
  }

  #cancelWorkers(reason: unknown): void {
    this.drain();
    this.#run?.cancelled.abort(reason);
  }
}
