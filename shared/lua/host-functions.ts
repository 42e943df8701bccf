/** The functions that Lua can call outside its sandbox. Each takes and returns JSON values, and does no I/O. */

import { formatDate, parseDateTable } from "./dates.ts";
import { kubeLibrary } from "./kube-library.ts";

/** An empty table arrives as `{}`, and nil as undefined. An exception becomes a Lua error. */
export type HostFunction = (...args: unknown[]) => unknown;

/** The shortest digits that identify `value`. From `10 ** maxExponent`, and below 0.0001, it has an exponent. */
function formatNumber(value: number, maxExponent = 21): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${value > 0 ? "+" : "-"}Inf`;
  const magnitude = Math.abs(value);
  if (magnitude === 0 || (magnitude >= 1e-4 && magnitude < 10 ** maxExponent)) return String(value);
  return value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
}

export const HOST_FUNCTIONS: Record<string, HostFunction> = {
  ...kubeLibrary,
  date: (format = "%c", seconds = Date.now() / 1000) => formatDate(String(format), Number(seconds)),
  time: (fields) => (fields === undefined ? Math.floor(Date.now() / 1000) : parseDateTable(fields)),
  formatNumber: (value, maxExponent) => formatNumber(Number(value), maxExponent as number | undefined),
  formatInteger: (value, radix) => Math.trunc(Number(value)).toString(Number(radix)),
  formatCodePoint: (value) => String.fromCodePoint(Math.trunc(Number(value))),
  quoteString: (text) => JSON.stringify(text),
};
