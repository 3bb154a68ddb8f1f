// Figures as text. All times are in UTC.

export const NONE = "–";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en-US", {
  maximumSignificantDigits: 3,
  notation: "compact",
});

/** `i64::MAX`, as a `number` rounds it. */
export const END_OF_TIME = 2 ** 63;
/** The start of the year 10000. */
const LAST_DATE = 253_402_300_800_000;

/** @type {[name: string, milliseconds: number][]} */
export const TIME_UNITS = [
  ["y", 31_557_600_000],
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

/** @param {number | bigint} value */
export function count(value) {
  const isRounded = typeof value === "number" && Math.abs(value) >= 2 ** 53;
  return (isRounded ? "≈" : "") + WHOLE.format(value);
}

/**
 * @param {number} value
 * @param {string} one
 * @param {string} [many]
 */
export function plural(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(Math.abs(value) < 10 ? Math.round(value * 10) / 10 : value);
}

/** @param {number} value */
export function fraction(value) {
  return (Math.abs(value) < 100 ? ROUGH : WHOLE).format(value);
}

/** @param {number} perSecond */
export function rate(perSecond) {
  return perSecond > 0 && perSecond < 0.05 ? "<0.1/s" : `${compact(perSecond)}/s`;
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${fraction(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  const [unit, size] = TIME_UNITS.find(([, own]) => Math.abs(milliseconds) >= own) ?? ["ms", 1];
  const value = milliseconds / size;
  return `${Number(value.toFixed(size > 1 && Math.abs(value) < 10 ? 1 : 0))} ${unit}`;
}

/**
 * An operator's name, without the file that the job adds to one that is not unique.
 * @param {string} name
 */
export function shortName(name) {
  return name.replace(/ \([^()]*\.rs, (line \d+)\)$/, " ($1)");
}

/** @param {number} at */
export function clock(at) {
  return new Date(at).toISOString().slice(11, 19);
}

/** @param {number} at */
export function date(at) {
  return `${new Date(at).toISOString().slice(0, 10)} ${clock(at)}`;
}

/**
 * A watermark, or the time of a timer. One that is no date stays a number.
 * @param {number | bigint | null} time
 */
export function instant(time) {
  if (time === null) return "none yet";
  if (time === END_OF_TIME || time === 2n ** 63n - 1n) return "end of time";
  if (typeof time === "bigint" || time < 0 || time >= LAST_DATE) return `${count(time)} ms`;
  return new Date(time).toISOString().slice(0, 23).replace("T", " ");
}
