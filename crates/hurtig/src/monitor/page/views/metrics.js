// The metrics that an operator's function or connector has made.

import { el } from "../dom.js";
import { sum } from "../figures.js";
import { count } from "../format.js";
import { block, more, table } from "./widgets.js";

const MAX_ROWS = 200;

/** @param {Operator} operator */
export function metricsBlock({ instances }) {
  /** @type {Map<string, Metric[]>} */
  const groups = new Map();
  for (const metric of instances.flatMap((own) => own.metrics)) {
    const key = JSON.stringify([metric.name, metric.labels, metric.kind]);
    groups.set(key, [...(groups.get(key) ?? []), metric]);
  }
  if (groups.size === 0) return null;

  const rows = [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  return el(
    "div.full",
    block(
      "Metrics",
      "over all instances",
      table(
        "Metrics",
        rows.slice(0, MAX_ROWS),
        [
          [
            "Name",
            ([, [own]]) => [el("span.data", own.name), " ", el("span.muted", labels(own))],
            "text",
          ],
          ["Kind", ([, [own]]) => own.kind.toLowerCase()],
          ["Value", ([, all]) => value(all), "number"],
        ],
        ([key]) => key,
      ),
      more(rows.length - MAX_ROWS),
    ),
  );
}

/** @param {Metric} metric */
function labels(metric) {
  return Object.entries(metric.labels)
    .map(([name, own]) => `${name}=${own}`)
    .join(" ");
}

/**
 * Only counters can be added up: a gauge may be a time or a ratio.
 * @param {Metric[]} all
 */
function value(all) {
  const values = all.map((own) => own.value);
  if (all[0].kind === "Counter") return count(sum(values, (own) => own));
  const [min, max] = [Math.min(...values), Math.max(...values)];
  return min === max ? count(min) : `${count(min)} to ${count(max)}`;
}
