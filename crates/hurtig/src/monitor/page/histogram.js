// A histogram accumulator's counts, sorted and gathered into bars.

import { sum } from "./figures.js";
import { pretty } from "./json.js";

const MAX_BINS = 48n;

/** @typedef {[value: string, count: number]} Entry */

/**
 * @param {Json} histogram An object, or pairs.
 * @returns {Entry[] | null} `null` if it is a type of the user's with the same name.
 */
export function entries(histogram) {
  if (typeof histogram !== "object" || histogram === null) return null;
  const all = Array.isArray(histogram)
    ? histogram.map((pair) => (Array.isArray(pair) ? [pretty(pair[0] ?? null), pair[1]] : []))
    : Object.entries(histogram);
  return all.every(([, count]) => typeof count === "number") ? /** @type {Entry[]} */ (all) : null;
}

/**
 * @param {Entry[]} all At least one.
 * @returns The values in bins of one width, or `null` if they are not all integers.
 */
export function distribution(all) {
  if (!all.every(([value]) => /^(0|-?[1-9]\d*)$/.test(value))) return null;
  const sorted = all
    .map(([value, count]) => ({ value: BigInt(value), count }))
    .sort((a, b) => (a.value < b.value ? -1 : 1));
  const min = sorted[0].value;
  const max = sorted[sorted.length - 1].value;

  const width = binWidth(max - min);
  const start = min - (((min % width) + width) % width);
  const bins = Array.from({ length: Number((max - start) / width) + 1 }, (_, index) => {
    const from = start + BigInt(index) * width;
    return { from, to: from + width - 1n, count: 0 };
  });
  for (const { value, count } of sorted) bins[Number((value - start) / width)].count += count;

  const total = sum(sorted, (own) => own.count);
  /** @param {number} percent */
  const percentile = (percent) => {
    let seen = 0;
    for (const { value, count } of sorted) {
      seen += count;
      if (seen * 100 >= total * percent) return value;
    }
    return max;
  };
  return { bins, min, max, median: percentile(50), p95: percentile(95), p99: percentile(99) };
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that gives few enough bins.
 * @param {bigint} range
 */
function binWidth(range) {
  for (let power = 1n; ; power *= 10n) {
    const width = [power, 2n * power, 5n * power].find((own) => range / own < MAX_BINS);
    if (width) return width;
  }
}
