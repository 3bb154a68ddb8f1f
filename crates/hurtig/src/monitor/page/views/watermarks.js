// How far event time has come at an operator, and what holds it back.

import { el } from "../dom.js";
import { least, operatorById, sourcesOf } from "../figures.js";
import { END_OF_TIME, instant, NONE, shortName, span } from "../format.js";
import { block, table } from "./widgets.js";

/** @typedef {{ name: Child, watermark: number | null, remark?: Child }} Row */

/**
 * @param {Operator} operator
 * @param {Stage} stage
 * @param {Status} status
 */
export function watermarksBlock(operator, stage, status) {
  /** @type {Row[]} */
  const rows = stage.inputs.flatMap((input, index) => {
    if (!input.has_event_time) return [];
    const all = stage.instances.flatMap((own) => own.inputs[index] ?? []);
    const active = all.filter((own) => own.is_active);
    const watermark = least((active.length > 0 ? active : all).map((own) => own.watermark));
    const isIdle = active.length === 0 && watermark !== END_OF_TIME;
    const remark = input.holds_watermark
      ? el("span.pill.info", "holds it back")
      : isIdle && el("span.pill.plain", "idle");
    const sender = operatorById(status, input.operator);
    const origins = sourcesOf(status, input.stage).filter((own) => own !== sender);
    const name = [
      "From ",
      el("code", shortName(sender?.name ?? "")),
      origins.length > 0 &&
        el("span.muted", ` fed by ${origins.map((own) => shortName(own.name)).join(", ")}`),
    ];
    return [{ name, watermark: all.length > 0 ? watermark : null, remark }];
  });
  if (operator.kind !== "sink") {
    rows.push({
      name: "Emitted",
      watermark: least(operator.instances.map((own) => own.output_watermark)),
    });
  }
  for (const { source, split, watermark } of status.watermark_holders) {
    rows.push({
      name: ["Slowest split ", el("code", split), " of ", el("code", source)],
      watermark,
    });
  }

  /** @param {Row} row */
  const lag = ({ watermark }) =>
    watermark === null || Math.abs(watermark) >= END_OF_TIME ? NONE : span(status.now - watermark);
  return block(
    "Watermarks",
    "the least of all instances",
    table("Watermarks", rows, [
      ["Where", (row) => [row.name, " ", row.remark], "text"],
      [
        "Watermark",
        (row) => el("span", { title: row.watermark }, instant(row.watermark)),
        "number time",
      ],
      ["Lag", lag, "number"],
    ]),
  );
}
