/** The text is not a Kubernetes quantity, or exceeds `MAX_LENGTH` or `MAX_EXPONENT`. */
export class QuantityError extends Error {}

export const NANOS_PER_UNIT = 1_000_000_000n;

const MAX_LENGTH = 64;
const MAX_EXPONENT = 100;
const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const QUANTITY = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+)|([KMGTPE]i)|([numkMGTPE]?))$/;

/** `amount / divisor` rounded up, for an amount that is not negative. */
export function computeCeilingQuotient(amount: bigint, divisor: bigint): bigint {
  return (amount + divisor - 1n) / divisor;
}

/** `quantity` in billionths of its unit. As in Kubernetes, higher precision is rounded away from zero. */
export function parseQuantity(quantity: string | number): bigint {
  const text = String(quantity);
  if (text.length > MAX_LENGTH) throw new QuantityError(`a quantity may have at most ${MAX_LENGTH} characters`);
  const match = QUANTITY.exec(text);
  if (!match) throw new QuantityError(`${JSON.stringify(text)} is not a quantity such as 500m, 2 or 1.5Gi`);
  const [, sign, integerDigits = "", fractionDigits = "", exponent = "0", binarySuffix = "", decimalSuffix = ""] =
    match;
  if (Math.abs(Number(exponent)) > MAX_EXPONENT) {
    throw new QuantityError(`the exponent of ${JSON.stringify(text)} is outside -${MAX_EXPONENT} to ${MAX_EXPONENT}`);
  }
  const mantissa = BigInt(integerDigits + fractionDigits) << BigInt(10 * BINARY_SUFFIXES.indexOf(binarySuffix));
  const power = 3 * DECIMAL_SUFFIXES.indexOf(decimalSuffix) + Number(exponent) - fractionDigits.length;
  const nanos = power >= 0 ? mantissa * 10n ** BigInt(power) : computeCeilingQuotient(mantissa, 10n ** BigInt(-power));
  return sign === "-" ? -nanos : nanos;
}

function formatWithLargestSuffix(amount: bigint, base: bigint, suffixes: readonly string[]): string {
  const index = suffixes.findLastIndex((_, power) => amount % base ** BigInt(power) === 0n);
  return `${amount / base ** BigInt(index)}${suffixes[index]}`;
}

/** The canonical form of `nanos` billionths. The binary `style` applies only to integers of magnitude 1024 or more. */
export function formatQuantity(nanos: bigint, style: "decimal" | "binary" = "decimal"): string {
  if (nanos === 0n) return "0";
  const units = nanos / NANOS_PER_UNIT;
  const isBinary = style === "binary" && nanos % NANOS_PER_UNIT === 0n && (units >= 1024n || units <= -1024n);
  return isBinary
    ? formatWithLargestSuffix(units, 1024n, BINARY_SUFFIXES)
    : formatWithLargestSuffix(nanos, 1000n, DECIMAL_SUFFIXES);
}

export function getQuantityStyle(quantity: string): "decimal" | "binary" {
  return quantity.endsWith("i") ? "binary" : "decimal";
}

export function canonicalizeQuantity(quantity: string): string {
  return formatQuantity(parseQuantity(quantity), getQuantityStyle(quantity));
}
