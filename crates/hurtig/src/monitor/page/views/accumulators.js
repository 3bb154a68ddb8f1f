// The job's accumulators, with histograms drawn.

import { el } from "../dom.js";
import { most, sum } from "../figures.js";
import { count, plural } from "../format.js";
import { distribution, entries } from "../histogram.js";
import { parseExactly, pretty } from "../json.js";
import { store } from "../store.js";
import { block, columns, empty, fact, meter, more, problem, table } from "./widgets.js";

const MAX_ROWS = 50;

export function accumulatorsPanel() {
  const { accumulators, accumulatorsError, outage } = store;
  const error = accumulatorsError ?? outage;
  if (!accumulators) return error ? problem(error) : empty("Asking the job…");
  if (accumulators.length === 0) return empty("The job has no accumulators.");

  const all = accumulators.map((own) => ({ ...own, value: parse(own) }));
  const numbers = all.filter(
    ({ value }) => value === null || ["number", "bigint"].includes(typeof value),
  );
  return [
    error && problem(`These values are not live: ${error}.`),
    numbers.length > 0 &&
      el(
        "dl.facts.numbers",
        numbers.map((own) => fact(own.name, number(own.value), own.kind)),
      ),
    el(
      "div.blocks",
      all
        .filter((own) => !numbers.includes(own))
        .map(({ name, kind, json, is_truncated, value }) => {
          const counts = kind === "Histogram" && value !== undefined && entries(value);
          if (counts) return histogram(name, counts);
          const text = el("pre.data", value === undefined ? json : pretty(value));
          return block(name, is_truncated ? `${kind}, too long to show in full` : kind, text);
        }),
    ),
  ];
}

/**
 * @param {Accumulator} accumulator
 * @returns {Json | undefined}
 */
function parse({ json, is_truncated }) {
  try {
    return is_truncated ? undefined : parseExactly(json);
  } catch {
    // A result that cannot be JSON comes as the text of that error.
    return undefined;
  }
}

/** @param {Json | undefined} value */
function number(value = null) {
  const isWhole = typeof value === "bigint" || Number.isSafeInteger(value);
  return isWhole ? count(/** @type {number | bigint} */ (value)) : pretty(value);
}

/**
 * @param {string} name
 * @param {import("../histogram.js").Entry[]} counts
 */
function histogram(name, counts) {
  const note = `Histogram of ${plural(
    sum(counts, ([, own]) => own),
    "value",
  )}`;
  if (counts.length === 0) return block(name, note, empty("Nothing has been added yet."));

  const spread = distribution(counts);
  if (!spread) {
    const top = most(counts, ([, own]) => own);
    const rows = counts.toSorted((a, b) => b[1] - a[1]).slice(0, MAX_ROWS);
    return block(
      name,
      note,
      table(
        name,
        rows,
        [
          ["Value", ([value]) => value, "text data"],
          ["", ([, own]) => meter(own / top, "", ""), "wide bar"],
          ["Count", ([, own]) => count(own), "number"],
        ],
        ([value]) => value,
      ),
      more(counts.length - MAX_ROWS),
    );
  }

  const { bins, min, median, p95, p99, max } = spread;
  const bars = bins.map(({ from, to, count: value }) => ({
    value,
    title: `${from === to ? count(from) : `${count(from)} to ${count(to)}`}: ${plural(value, "time")}`,
  }));
  const marks = Object.entries({ min, median, p95, p99, max });
  return block(
    name,
    note,
    el(
      "div.histogram",
      el("div.scale", el("span", count(most(bins, (bin) => bin.count))), el("span", "0")),
      columns(`Histogram ${name}`, bars),
      el("div.times", el("span", count(bins[0].from)), el("span", count(bins[bins.length - 1].to))),
    ),
    el(
      "p.marks",
      marks.map(([label, value]) => el("span", `${label} `, el("b", count(value)))),
    ),
  );
}
