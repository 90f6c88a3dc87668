/** Requests as bytes. Protobuf's own errors never say which field they mean, and it coerces what it should refuse. */
import { inspect } from "node:util";

import { InvalidCall } from "./errors.js";

/** One entry of a generated service definition. */
export interface Method<Request, Response> {
  path: string;
  requestSerialize(request: Request): Buffer;
  requestDeserialize(bytes: Buffer): Request;
  responseDeserialize(bytes: Buffer): Response;
}

const blanks = new Map<string, unknown>();

/** An empty request, which is shared and so must not be changed. */
export function blank<Request>(method: Method<Request, unknown>): Request {
  if (!blanks.has(method.path)) blanks.set(method.path, method.requestDeserialize(Buffer.alloc(0)));
  return blanks.get(method.path) as Request;
}

export function encode<Request extends object>(method: Method<Request, unknown>, fields: Partial<Request>): Buffer {
  const defaults = blank(method);
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    const usual = defaults[name as keyof Request];
    if (usual !== undefined && typeof value !== typeof usual)
      throw invalid(name, value, `it must be a ${typeof usual}`);
    requireExact(name, value);
  }
  try {
    return method.requestSerialize({ ...defaults, ...Object.fromEntries(given) });
  } catch (error) {
    for (const [name, value] of given) {
      try {
        method.requestSerialize({ ...defaults, [name]: value });
      } catch (cause) {
        throw invalid(name, value, cause instanceof Error ? cause.message : String(cause));
      }
    }
    throw error;
  }
}

function requireExact(name: string, value: unknown): void {
  if (value === null) throw invalid(name, value, "leave it out instead");
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw invalid(name, value, "it must be a number below 2^53");
  }
  // Half a surrogate pair would become U+FFFD, so two keys could become one. Prose cut short may lose it.
  if (typeof value === "string" && !["text", "error", "note"].includes(name) && !value.isWellFormed()) {
    throw invalid(name, value, "it is not valid Unicode");
  }
  if (typeof value === "object" && !(value instanceof Uint8Array)) {
    for (const part of value instanceof Map ? value : Object.values(value)) {
      requireExact(name, part);
    }
  }
}

function invalid(name: string, value: unknown, why: string): InvalidCall {
  const shown = inspect(value, { breakLength: Infinity, maxStringLength: 80 }).slice(0, 160);
  return new InvalidCall(`${name} cannot be ${shown}: ${why.slice(0, 200)}`);
}
