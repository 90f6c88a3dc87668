/** Gets each call to the sidecar, and repeats it safely until its deadline. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Client, type ClientUnaryCall, type Metadata, type ServiceError, status } from "@grpc/grpc-js";

import { AccessDenied, InvalidCall, OutriderError, Unavailable } from "./errors.js";
import type { Waiting } from "./models.js";
import type { Refusal, Serial } from "./outrider/v1/common.js";
import { blank, encode, type Method } from "./requests.js";
import { refused } from "./wire.js";

const RETRY_PAUSE_MS = 50;
const UNTRUSTED =
  /self.signed certificate|unable to (verify|get).* certificate|certificate has expired|does not match certificate/;
const UNSERVED = /^No connection established.*connect (ECONNREFUSED|ENOENT)/;
const EMPTY_NOTE = /\.? Resolution note: $/;
const asIs = (bytes: Buffer) => bytes;

/** Seconds on a clock that never jumps. */
export const now = () => performance.now() / 1000;

export class Transport {
  closed = false;
  readonly #channel: Client;
  readonly #metadata: Metadata;
  // A lane carries one request at a time, each with a higher number. The sidecar keeps the last reply of each lane.
  readonly #idleLanes: Serial[] = [];
  readonly #inFlight = new Set<ClientUnaryCall>();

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
    waiting?: Waiting,
  ): Promise<Response> {
    const response = await this.exchange(method, fields, waiting);
    if (response.refusal) throw refused(response.refusal);
    return response;
  }

  /** Leaves a refusal in the response. */
  async exchange<Request extends object, Response>(
    method: Method<Request, Response>,
    fields: NoInfer<Partial<Request>>,
    { wait = 0, signal }: Waiting = {},
  ): Promise<Response> {
    if (this.closed) throw new OutriderError("this client is closed");
    if (!(Number.isFinite(wait) && wait >= 0)) throw new InvalidCall(`wait must be a number of seconds, not ${wait}`);
    const serial = "serial" in blank(method) ? this.#nextSerial() : undefined;
    const waitUntil = now() + wait;
    const deadline = waitUntil + this.timeout;
    let cause = "";
    try {
      for (let waitSeconds = wait; now() < deadline && !this.closed; waitSeconds = Math.max(waitUntil - now(), 0)) {
        signal?.throwIfAborted();
        const request = encode(method, { ...fields, space: this.space, serial, ...(wait ? { waitSeconds } : {}) });
        const reply = await this.#attempt(method.path, request, deadline, signal);
        if (!(reply instanceof Error)) return method.responseDeserialize(reply);
        signal?.throwIfAborted();
        throwUnlessPassing(reply);
        // The last attempt often just runs out of time, which says less than the one before it.
        if (!cause || reply.code !== status.DEADLINE_EXCEEDED) cause = reply.details.replace(EMPTY_NOTE, "");
        if (serial) serial.resent = true;
        await sleep(RETRY_PAUSE_MS);
      }
    } finally {
      if (serial) this.#idleLanes.push(serial);
    }
    if (this.closed) cause = "the client was closed";
    const hint = UNSERVED.test(cause) ? ". Start one with `outrider serve`, or check the address" : "";
    throw new Unavailable(`no answer from the sidecar at ${this.address} before the deadline: ${cause}${hint}`);
  }

  close(): void {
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
