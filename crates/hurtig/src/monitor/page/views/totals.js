// The job's headline figures.

import { el } from "../dom.js";
import { combined, operators, sum } from "../figures.js";
import { bytes, count, NONE, percent, plural, rate, span } from "../format.js";
import { store } from "../store.js";
import { ago, fact } from "./widgets.js";

/** @param {OperatorInstance[]} instances */
export function lateFact(instances) {
  const dropped = sum(instances, (own) => own.late_records);
  const kept = sum(instances, (own) => own.late_set_aside);
  const fate = kept > 0 ? `${count(dropped)} dropped, ${count(kept)} set aside` : "records dropped";
  return fact("Late", count(dropped + kept), fate, dropped > 0 && "warn");
}

/** @param {Status} status */
export function totals(status) {
  const all = operators(status);
  const instances = all.flatMap((operator) => operator.instances);
  const ofKind = (/** @type {string} */ kind) => all.filter((operator) => operator.kind === kind);
  const read = combined(ofKind("source"), (own) => own.records_out);
  const sinks = ofKind("sink").filter((operator) => !operator.takes_dead_letters);
  const written = combined(sinks, (own) => own.records_in);
  const dead = sum(instances, (own) => own.dead_letters);
  const { now, progress, restarts, failures } = status;
  const saved = status.checkpoints.latest_completed;
  const unsaved = store.config?.value?.has_state_dir ? "none yet" : "no state directory";

  return el(
    "dl.facts.card.totals.live",
    progress !== null && fact("Progress", percent(progress), "of the input"),
    fact("Read", rate(read.per_second), plural(read.total, "record")),
    fact("Written", rate(written.per_second), plural(written.total, "record")),
    lateFact(instances),
    fact("Dead letters", count(dead), "records set aside", dead > 0 && "warn"),
    saved
      ? fact(
          saved.is_savepoint ? "Last savepoint" : "Last checkpoint",
          ago(saved.started + saved.duration, now),
          `${bytes(saved.state_bytes)} in ${span(saved.duration)}`,
        )
      : fact("Last checkpoint", NONE, unsaved),
    fact(
      "Restarts",
      count(restarts),
      failures.length > 0 ? `last failure ${ago(failures[0].at, now)}` : "no failure",
      restarts > 0 && "warn",
    ),
  );
}
