// An operator's instances side by side, so that skew shows.

import { el } from "../dom.js";
import { most, share, sum, work } from "../figures.js";
import { count, instant, rate } from "../format.js";
import { block, columns, meter, table } from "./widgets.js";

/** How many times the mean an instance takes before it is marked. */
const SKEWED = 1.5;
/** More than this do not fit in the table without scrolling, and so are drawn as well. */
const FEW = 8;

/**
 * @param {Operator} operator
 * @param {Stage} stage
 * @param {Status} status
 */
export function instancesBlock(operator, stage, { processes }) {
  const rows = operator.instances.map((own, index) => ({
    ...own,
    index,
    records: work(operator)(own),
    stage: stage.instances[index],
  }));
  const top = most(rows, (row) => row.records.per_second);
  const mean = sum(rows, (row) => row.records.per_second) / rows.length;
  const tone = (/** @type {Tally} */ records) => (records.per_second > mean * SKEWED ? "warn" : "");
  const heaviest = rows.findIndex((row) => row.records.per_second === top);
  const skew =
    rows.length > 1 &&
    top > 0 &&
    `skew: instance ${heaviest} has ${(top / mean).toFixed(1)}× the mean`;
  const bars = rows.map(({ index, records }) => ({
    value: records.per_second,
    title: `Instance ${index}: ${rate(records.per_second)}`,
    tone: tone(records),
  }));

  return el(
    "div.full",
    block(
      "Instances",
      skew,
      rows.length > FEW && columns("Records per second of each instance", bars),
      table("Instances", rows, [
        ["#", (row) => [row.index, row.stage.is_finished && el("span.muted", " finished")]],
        processes.length > 1 && [
          "Process",
          ({ stage }) => [stage.process, " ", el("span.muted", processes[stage.process]?.host)],
        ],
        [
          "Rate",
          ({ records }) =>
            meter(records.per_second / (top || 1), tone(records), rate(records.per_second)),
          "wide",
        ],
        ["Records", (row) => count(row.records.total), "number"],
        ["Stage busy", (row) => meter(share(row.stage.busy), "busy"), "wide"],
        ["Back-pressured", (row) => meter(share(row.stage.back_pressured), "pressed"), "wide"],
        operator.is_keyed && ["Keys", (row) => count(row.keys_in_memory), "number"],
        operator.has_event_time && [
          "Watermark",
          (row) => instant(operator.kind === "sink" ? row.input_watermark : row.output_watermark),
          "number",
        ],
      ]),
    ),
  );
}
