// Users' values, in which a 64-bit integer keeps all its digits.

/** Whether this browser shows a reviver the text of each number. */
const KEEPS_DIGITS = "rawJSON" in JSON;
const LINE = 72;

/**
 * As `JSON.parse`, but an integer that a `number` cannot hold becomes a `bigint`.
 * @param {string} text
 * @returns {Json}
 */
export function parseExactly(text) {
  /** @type {(name: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_, value, { source = "" } = {}) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  return JSON.parse(text, revive);
}

/**
 * JSON for people: what fits on a line stays on one.
 * @param {Json} value
 * @param {string} [indent]
 * @returns {string}
 */
export function pretty(value, indent = "") {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !KEEPS_DIGITS && Math.abs(value) >= 2 ** 53) return `≈${value}`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);

  const inner = `${indent}  `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const parts = Array.isArray(value)
    ? value.map((own) => pretty(own, inner))
    : Object.entries(value).map(([name, own]) => `${JSON.stringify(name)}: ${pretty(own, inner)}`);
  const line = parts.join(", ");
  const isFlat = Array.isArray(value) && value.every((own) => typeof own !== "object");
  return isFlat || line.length <= LINE
    ? open + line + close
    : `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}
