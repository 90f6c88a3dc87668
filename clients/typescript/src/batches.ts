/** Calls made in one turn of the event loop share a batch, which costs little more than one call does. */
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

import { AccessDenied, InvalidCall } from "./errors.js";
import { type BatchResponse, Call, type Result } from "./outrider/v1/pipeline.js";

// Two, so that the client prepares one batch while the sidecar works on the other.
const BATCHES_IN_FLIGHT = 2;
const BATCH_CALLS = 500;
const BATCH_BYTES = 1024 * 1024;
const CALLS_FIELD = 3;

/** The answer to a call that the sidecar takes only by itself. */
export const SEND_ALONE = Symbol("send alone");

interface Pending {
  name: keyof Call;
  /** The call as a field of a BatchRequest. Protobuf messages are merged by putting their bytes together. */
  bytes: Uint8Array;
  deadline: number;
  resolve(response: unknown): void;
  reject(error: unknown): void;
}

/** The name that a method has in a batch. A renewal has none, so that no flood of calls can make a lease lapse. */
export function nameInBatch(path: string): keyof Call | undefined {
  const method = path.slice(path.lastIndexOf("/") + 1);
  const name = method[0]!.toLowerCase() + method.slice(1);
  return name in NO_CALL && !name.startsWith("renew") ? (name as keyof Call) : undefined;
}

const NO_CALL = Call.create();
const tags = new Map<keyof Call, Uint8Array>();

/** The generated code knows each call's field number, and shows it when it encodes an empty one. */
function tagOf(name: keyof Call): Uint8Array {
  if (!tags.has(name))
    tags.set(
      name,
      Call.encode(Call.fromPartial({ [name]: {} }))
        .finish()
        .subarray(0, -1),
    );
  return tags.get(name)!;
}

export class Batches {
  #queue: Pending[] = [];
  #inFlight = 0;
  #isScheduled = false;
  #mostCalls = BATCH_CALLS;

  constructor(private readonly send: (calls: Uint8Array[], deadline: number) => Promise<BatchResponse>) {}

  call(name: keyof Call, request: Uint8Array, deadline: number): Promise<unknown> {
    const writer = new BinaryWriter().tag(CALLS_FIELD, WireType.LengthDelimited);
    const bytes = writer.fork().raw(tagOf(name)).bytes(request).join().finish();
    return new Promise((resolve, reject) => {
      this.#queue.push({ name, bytes, deadline, resolve, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#isScheduled || !this.#queue.length || this.#inFlight >= BATCHES_IN_FLIGHT) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      void this.#sendOne();
      this.#schedule();
    });
  }

  #take(): Pending[] {
    let [count, size] = [0, 0];
    for (const { bytes } of this.#queue) {
      if (count && (count >= this.#mostCalls || size + bytes.length > BATCH_BYTES)) break;
      [count, size] = [count + 1, size + bytes.length];
    }
    return this.#queue.splice(0, count);
  }

  async #sendOne(): Promise<void> {
    const taken = this.#take();
    this.#inFlight++;
    try {
      const { refusal, results } = await this.send(
        taken.map((call) => call.bytes),
        taken[0]!.deadline,
      );
      if (refusal) this.#mostCalls = Math.max(1, refusal.limit?.value ?? 1); // this sidecar takes smaller batches
      results.forEach((result, index) => answer(taken[index]!, result));
      this.#queue = taken.slice(results.length).concat(this.#queue);
    } catch (error) {
      for (const call of taken) call.reject(error);
    } finally {
      this.#inFlight--;
      this.#schedule();
    }
  }
}

function answer({ name, resolve, reject }: Pending, result: Result): void {
  if (result[name]) resolve(result[name]);
  else if (result.sendAlone) resolve(SEND_ALONE);
  else reject(result.forbidden ? new AccessDenied(result.forbidden) : new InvalidCall(result.invalid));
}
