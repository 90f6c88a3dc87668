/** Gets each call to the sidecar, and repeats it safely until its deadline. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Client, type ClientUnaryCall, type Metadata, type ServiceError, status } from "@grpc/grpc-js";

import { Batches, nameInBatch, SEND_ALONE } from "./batches.js";
import { AccessDenied, InvalidCall, OutriderError, Unavailable } from "./errors.js";
import type { Waiting } from "./models.js";
import type { Refusal, Serial } from "./outrider/v1/common.js";
import { BatchRequest, PipelineServiceService as pipeline } from "./outrider/v1/pipeline.js";
import { blank, encode, type Method } from "./requests.js";
import { refused } from "./wire.js";

const RETRY_PAUSE_MS = 50;
const LAST_GIVE_BACK_MS = 2000;
const UNTRUSTED =
  /self.signed certificate|unable to (verify|get).* certificate|certificate has expired|does not match certificate/;
const UNSERVED = /^No connection established.*connect (ECONNREFUSED|ENOENT)/;
const EMPTY_NOTE = /\.? Resolution note: $/;
const asIs = (bytes: Buffer) => bytes;

/** Seconds on a clock that never jumps. */
export const now = () => performance.now() / 1000;

interface Sending<Response> extends Waiting {
  /** Undoes a grant whose caller has aborted. */
  giveBack?: (response: Response) => Promise<unknown>;
  /** The sidecar does not take this request in a batch. */
  alone?: boolean;
}

export class Transport {
  closed = false;
  readonly #channel: Client;
  readonly #metadata: Metadata;
  // A lane carries one request at a time, each with a higher number. The sidecar keeps the last reply of each lane.
  readonly #idleLanes: Serial[] = [];
  readonly #owed = new Set<Promise<unknown>>();
  readonly #inFlight = new Set<ClientUnaryCall>();
  readonly #batches = new Batches((calls, deadline) => this.#sendBatch(calls, deadline));

  constructor(
    channel: Client,
    metadata: Metadata,
    readonly address: string,
    readonly space: string,
    readonly timeout: number,
  ) {
    this.#channel = channel;
    this.#metadata = metadata;
  }

  /** Throws a refusal. */
  async call<Request extends object, Response extends { refusal: Refusal | undefined }>(
    method: Method<Request, Response>,
    fields: NoInfer<Partial<Request>>,
    waiting?: Sending<Response>,
  ): Promise<Response> {
    const response = await this.exchange(method, fields, waiting);
    if (response.refusal) throw refused(response.refusal);
    return response;
  }

  /** Leaves a refusal in the response. */
  async exchange<Request extends object, Response>(
    method: Method<Request, Response>,
    fields: NoInfer<Partial<Request>>,
    { wait = 0, signal, giveBack, alone }: Sending<Response> = {},
  ): Promise<Response> {
    if (this.closed) throw new OutriderError("this client is closed");
    if (!(Number.isFinite(wait) && wait >= 0)) throw new InvalidCall(`wait must be a number of seconds, not ${wait}`);
    signal?.throwIfAborted();
    // A call that can be aborted goes by itself, so that aborting it touches no other.
    const name = wait || signal || alone ? undefined : nameInBatch(method.path);
    if (name) {
      const response = await this.#batches.call(name, encode(method, fields), now() + this.timeout);
      if (response !== SEND_ALONE) return response as Response;
    }
    const serial = "serial" in blank(method) ? this.#nextSerial() : undefined;
    let isAbandoned = false;
    try {
      return await this.#repeat(method, fields, serial, wait, signal);
    } catch (error) {
      // Sent again without its wait, it gets its reply if it took effect, and is otherwise settled now.
      if (giveBack && serial && signal?.aborted) {
        isAbandoned = true;
        const owed = this.#repeat(method, fields, { ...serial, resent: true }, 0)
          .then((response) => ((response as { refusal?: Refusal }).refusal ? undefined : giveBack(response)))
          .catch(() => {})
          .finally(() => this.#owed.delete(owed));
        this.#owed.add(owed);
      }
      throw error;
    } finally {
      if (serial && !isAbandoned) this.#idleLanes.push(serial);
    }
  }

  async #sendBatch(calls: Uint8Array[], deadline: number) {
    const serial = this.#nextSerial();
    const head = () => BatchRequest.encode(BatchRequest.create({ space: this.space, serial })).finish();
    try {
      return await this.#insist(pipeline.batch, () => Buffer.concat([head(), ...calls]), serial, deadline);
    } finally {
      this.#idleLanes.push(serial);
    }
  }

  #repeat<Request extends object, Response>(
    method: Method<Request, Response>,
    fields: Partial<Request>,
    serial: Serial | undefined,
    wait: number,
    signal?: AbortSignal,
  ): Promise<Response> {
    const waitUntil = now() + wait;
    const waiting = () => (wait ? { waitSeconds: Math.max(waitUntil - now(), Number.MIN_VALUE) } : {});
    const request = () => encode(method, { space: this.space, ...fields, serial, ...waiting() });
    return this.#insist(method, request, serial, waitUntil + this.timeout, signal);
  }

  async #insist<Response>(
    method: Pick<Method<unknown, Response>, "path" | "responseDeserialize">,
    request: () => Buffer,
    serial: Serial | undefined,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<Response> {
    let cause = "";
    while (now() < deadline && !this.closed) {
      signal?.throwIfAborted();
      const reply = await this.#attempt(method.path, request(), deadline, signal);
      if (!(reply instanceof Error)) return method.responseDeserialize(reply);
      signal?.throwIfAborted();
      throwUnlessPassing(reply);
      // The last attempt often just runs out of time, which says less than the one before it.
      if (!cause || reply.code !== status.DEADLINE_EXCEEDED) cause = reply.details.replace(EMPTY_NOTE, "");
      if (serial) serial.resent = true;
      await sleep(RETRY_PAUSE_MS);
    }
    if (this.closed) cause = "the client was closed";
    const hint = UNSERVED.test(cause) ? ". Start one with `outrider serve`, or check the address" : "";
    throw new Unavailable(`no answer from the sidecar at ${this.address} before the deadline: ${cause}${hint}`);
  }

  /** Grants that are being given back get a moment first. */
  close(): void {
    if (!this.#owed.size) return this.#closeNow();
    const patience = sleep(LAST_GIVE_BACK_MS, undefined, { ref: false });
    void Promise.race([Promise.all(this.#owed), patience]).then(() => this.#closeNow());
  }

  #closeNow(): void {
    this.closed = true;
    for (const call of this.#inFlight) call.cancel();
    this.#channel.close();
  }

  #nextSerial(): Serial {
    const { lane, number } = this.#idleLanes.pop() ?? { lane: randomUUID(), number: 0 };
    return { lane, number: number + 1, resent: false };
  }

  #attempt(path: string, request: Buffer, deadline: number, signal?: AbortSignal): Promise<Buffer | ServiceError> {
    return new Promise((resolve) => {
      const options = { deadline: Date.now() + Math.ceil((deadline - now()) * 1000) };
      const cancel = () => call.cancel();
      const call = this.#channel.makeUnaryRequest(
        path,
        asIs,
        asIs,
        request,
        this.#metadata,
        options,
        (error, reply) => {
          this.#inFlight.delete(call);
          signal?.removeEventListener("abort", cancel);
          resolve(error ?? reply!);
        },
      );
      this.#inFlight.add(call);
      signal?.addEventListener("abort", cancel);
    });
  }
}

/** Returns only if the same request should be sent again. */
function throwUnlessPassing({ code, details }: ServiceError): void {
  if (code === status.UNAUTHENTICATED || code === status.PERMISSION_DENIED) throw new AccessDenied(details);
  if (code === status.UNAVAILABLE && UNTRUSTED.test(details)) {
    throw new AccessDenied(`the sidecar's certificate is not trusted, or is for another name; check tlsCa: ${details}`);
  }
  if ([status.UNAVAILABLE, status.CANCELLED, status.DEADLINE_EXCEEDED].includes(code)) return;
  // grpc-js reports some broken connections as INTERNAL.
  if (code === status.INTERNAL && /RST_STREAM|Write error/.test(details)) return;
  if (code === status.INVALID_ARGUMENT || code === status.RESOURCE_EXHAUSTED) throw new InvalidCall(details);
  throw new (code === status.ABORTED ? Unavailable : OutriderError)(`${status[code]}: ${details}`);
}
