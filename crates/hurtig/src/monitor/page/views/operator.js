// The selected operator: its totals, heaviest keys and metrics.

import { el } from "../dom.js";
import { combined, most, operatorById, share, sum } from "../figures.js";
import { bytes, count, NONE, percent, plural, rate, span } from "../format.js";
import { store } from "../store.js";
import { instancesBlock } from "./instances.js";
import { lookUp } from "./lookup.js";
import { metricsBlock } from "./metrics.js";
import { reveal } from "./tabs.js";
import { lateFact } from "./totals.js";
import { watermarksBlock } from "./watermarks.js";
import { block, empty, fact, meter, table } from "./widgets.js";

const MAX_KEYS = 5;

/** @param {Status} status */
export function operatorPanel(status) {
  const operator = operatorById(status, store.operator);
  const stage = status.stages.find((own) => own.operators.some((other) => other === operator));
  if (!operator || !stage) return empty("The job has no operators yet.");
  const chain = stage.operators.length > 1 ? ` in the stage ${stage.name}` : "";
  return el(
    "div.live",
    el(
      "header.heading",
      el("h2", operator.name),
      operator.id === status.bottleneck && el("span.pill.warn", "Bottleneck"),
      el("span.muted", `${operator.is_keyed ? "keyed " : ""}${operator.kind}${chain}`),
    ),
    facts(operator),
    el(
      "div.blocks",
      operator.is_keyed && heavyKeys(operator),
      operator.has_event_time && watermarksBlock(operator, stage, status),
      instancesBlock(operator, stage, status),
      metricsBlock(operator),
    ),
  );
}

/** @param {Operator} operator */
function facts(operator) {
  const { instances, kind, state_bytes } = operator;
  const taken = combined([operator], (own) => own.records_in);
  const emitted = combined([operator], (own) => own.records_out);
  const timers = combined([operator], (own) => own.fired_timers);
  const late = sum(instances, (own) => own.late_records);
  const future = sum(instances, (own) => own.future_records);
  const dead = sum(instances, (own) => own.dead_letters);
  const keys = sum(instances, (own) => own.keys_in_memory);
  const quiet = Math.min(...instances.map((own) => own.quiet_for));
  const silence = quiet >= 5000 && instances.length > 0 ? `, none for ${span(quiet)}` : "";
  return el(
    "dl.facts",
    kind !== "source" && fact("In", rate(taken.per_second), plural(taken.total, "record")),
    kind !== "sink" &&
      fact("Out", rate(emitted.per_second), plural(emitted.total, "record") + silence),
    fact("In its own code", percent(most(instances, (own) => share(own.busy))), "busiest instance"),
    fact(
      "State",
      state_bytes === null ? NONE : bytes(state_bytes),
      operator.is_keyed ? `${plural(keys, "key")} in memory` : "last checkpoint",
    ),
    timers.total > 0 &&
      fact("Timers fired", rate(timers.per_second), plural(timers.total, "timer")),
    (operator.has_event_time || late > 0) && lateFact(instances),
    future > 0 && fact("From the future", count(future), "records", "warn"),
    fact("Dead letters", count(dead), "set aside", dead > 0 && "warn"),
  );
}

/** @param {Operator} operator */
function heavyKeys({ id, heavy_keys }) {
  const link = (/** @type {string} */ key) => {
    const onClick = () => {
      lookUp(id, key);
      reveal("state");
    };
    return el("button.link.data", { onClick, title: "Look up its state" }, key);
  };
  return block(
    "Heaviest keys",
    "from a sample of the last ten seconds",
    heavy_keys.length === 0
      ? empty("No key stands out.")
      : table(
          "Heaviest keys",
          heavy_keys.slice(0, MAX_KEYS),
          [
            ["Key", (own) => link(own.key), "text"],
            ["Share", (own) => meter(own.share), "wide bar"],
            ["Instance", (own) => own.instance, "number"],
          ],
          (own) => `${own.instance} ${own.key}`,
        ),
  );
}
