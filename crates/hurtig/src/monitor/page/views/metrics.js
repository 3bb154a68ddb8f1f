// The metrics that an operator's function or connector has made.

import { el } from "../dom.js";
import { sum } from "../figures.js";
import { count, fraction } from "../format.js";
import { block, more, table } from "./widgets.js";

const MAX_ROWS = 200;

/** @param {Operator} operator */
export function metricsBlock({ instances }) {
  /** @type {Map<string, Metric[]>} */
  const groups = new Map();
  for (const metric of instances.flatMap((own) => own.metrics)) {
    const key = JSON.stringify([metric.name, scope(metric), metric.kind]);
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
            ([, [own]]) => [el("span.data", own.name), " ", el("span.muted", scope(own))],
            "text",
          ],
          ["Kind", ([, [own]]) => own.kind.replace("Float", "").toLowerCase()],
          ["Value", ([, all]) => value(all), "number"],
        ],
        ([key]) => key,
      ),
      more(rows.length - MAX_ROWS),
    ),
  );
}

/** @param {Metric} metric */
function scope({ groups, labels }) {
  return groups
    .map((name) => (Object.hasOwn(labels, name) ? `${name}=${labels[name]}` : name))
    .join(" ");
}

/**
 * Only counts can be added up. Of the rest, the instances' range is shown.
 * @param {Metric[]} all
 */
function value(all) {
  const total = count(sum(all, (own) => own.value));
  const distributions = all.flatMap((own) => own.distribution ?? []);
  switch (all[0].kind) {
    case "Counter":
      return total;
    case "Gauge":
      return range(
        all.map((own) => own.value),
        count,
      );
    case "FloatGauge":
      return range(
        all.map((own) => own.float ?? Number.NaN),
        fraction,
      );
    case "Histogram":
      return [
        `${total} values`,
        distributions.length > 0 && [
          el(
            "div",
            "median ",
            range(
              distributions.map((own) => own.quantiles[0]),
              fraction,
            ),
          ),
          el(
            "div",
            "p99 ",
            range(
              distributions.map((own) => own.quantiles[5]),
              fraction,
            ),
          ),
          el(
            "div",
            "max ",
            range(
              distributions.map((own) => own.max),
              count,
            ),
          ),
        ],
      ];
  }
}

/**
 * @param {number[]} values
 * @param {(value: number) => string} format
 */
function range(values, format) {
  const [min, max] = [Math.min(...values), Math.max(...values)].map(format);
  return min === max ? min : `${min} to ${max}`;
}
