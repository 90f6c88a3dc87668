/** JSON that rounds no integer: one beyond 2^53 is a bigint, so another language's 64-bit ids survive an update. */
import { randomUUID } from "node:crypto";

import { InvalidCall } from "./errors.js";

// Node 20's JSON has no access to a number's digits, so they pass through it as strings with this prefix.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][\d.eE+-]*/g;

export function fromJson<T = unknown>(text: string): T {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function toJson(value: unknown, replacer = faithfully): string {
  try {
    const text: string | undefined = JSON.stringify(value, replacer);
    if (text === undefined) throw new TypeError(`it is of type ${typeof value}`);
    return text.replace(MARKED, "$1");
  } catch (error) {
    throw new InvalidCall(`the value cannot be written as JSON: ${error instanceof Error ? error.message : error}`);
  }
}

/** For tool reports, which are only compared: an odd value in one must not stop the agent. */
export function toText(content: unknown): string {
  if (typeof content === "string") return content;
  return toJson(content, (_, value) => {
    if (typeof value === "bigint") return MARK + value;
    if (value instanceof Map || value instanceof Set) return [...value];
    return value instanceof Error ? String(value) : value;
  });
}

/** Refuses what JSON.stringify would silently turn into null or {}, or other languages could not read. */
function faithfully(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  if (typeof value === "string" && !value.isWellFormed()) throw new TypeError("a string holds half a surrogate pair");
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new TypeError(`it holds ${value}`);
    // Written in full, it would be read back as a bigint.
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return MARK + value.toExponential();
  }
  if (value instanceof Map || value instanceof Set || value instanceof Promise || ArrayBuffer.isView(value)) {
    throw new TypeError(`it holds a ${value.constructor.name}`);
  }
  return value;
}
