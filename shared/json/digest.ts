import { createHmac, hash } from "node:crypto";
import { stringify } from "safe-stable-stringify";
import { isRecord } from "./tree.ts";

/** A short digest of a JSON value, independent of key order. */
export function computeDigest(value: unknown): string {
  return hash("sha256", stringify(value) ?? "", "hex").slice(0, 16);
}

/** As `computeDigest`, but only a holder of `key` can check a guess of the value against it. */
export function computeKeyedDigest(key: string, value: unknown): string {
  return `hmac:${createHmac("sha256", key)
    .update(stringify(value) ?? "")
    .digest("hex")
    .slice(0, 16)}`;
}

/** Equality as the API server would store the two: key order and undefined fields do not count. */
export function isSameJson(a: unknown, b: unknown): boolean {
  // An explicit stack, since a response may nest deeper than the call stack allows.
  const pending = [a, b];
  while (pending.length > 0) {
    const [right, left] = [pending.pop(), pending.pop()];
    if (left === right) continue;
    if (Array.isArray(left) && Array.isArray(right)) {
      if (left.length !== right.length) return false;
      for (let index = 0; index < left.length; index++) pending.push(left[index] ?? null, right[index] ?? null);
    } else if (isRecord(left) && isRecord(right)) {
      for (const key in left) pending.push(left[key], Object.hasOwn(right, key) ? right[key] : undefined);
      for (const key in right) if (right[key] !== undefined && !Object.hasOwn(left, key)) return false;
    } else if (!Object.is(left, right)) return false;
  }
  return true;
}
