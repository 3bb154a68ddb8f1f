// Checkpoints and savepoints, and whose state is in them.

import { el } from "../dom.js";
import { most, operators } from "../figures.js";
import { bytes, clock, count, date, NONE, span } from "../format.js";
import { store } from "../store.js";
import { block, capitalized, empty, fact, meter, problem, sentence, table } from "./widgets.js";

/** @param {Status} status */
export function checkpointsPanel(status) {
  const { completed, failed, durations, written_bytes, history, ...latest } = status.checkpoints;
  const { latest_completed, latest_savepoint, latest_failed, latest_restore } = latest;
  const hasNone = store.config?.value?.has_state_dir === false;
  /** @type {(label: string, summary: Summary, format: (value: number) => string) => Child} */
  const mean = (label, { min, max, sum }, format) =>
    completed > 0 && fact(label, format(sum / completed), `${format(min)} to ${format(max)}`);
  const places = /** @type {const} */ ([
    ["Latest checkpoint", latest_completed?.is_savepoint ? null : latest_completed?.path],
    ["Latest savepoint", latest_savepoint?.path],
    [`Restored at ${date(latest_restore?.at ?? 0)} from`, latest_restore?.path],
  ]).filter(([, path]) => path);

  return [
    hasNone &&
      empty("The job takes no checkpoints, since it has no ", el("code", "--state-dir"), "."),
    el(
      "dl.facts",
      fact("Completed", count(completed)),
      fact("Failed", count(failed), "", failed > 0 && "bad"),
      latest_completed && fact("State", bytes(latest_completed.state_bytes), "in the latest"),
      mean("Mean duration", durations, span),
      mean("Mean written", written_bytes, bytes),
    ),
    latest_failed &&
      problem(
        `Checkpoint ${latest_failed.id} failed at ${date(latest_failed.started + latest_failed.duration)}: ${latest_failed.failure}`,
      ),
    el(
      "dl.places",
      places.map(([label, path]) => [el("dt", label), el("dd.data", path)]),
    ),
    el("div.blocks", history.length > 0 && recent(history), sizes(status)),
  ];
}

/** @param {Checkpoint[]} history */
function recent(history) {
  const longest = most(history, (own) => own.duration) || 1;
  /** @type {(size: (own: Checkpoint) => number) => (own: Checkpoint) => string} */
  const known = (size) => (own) => (own.step === "completed" ? bytes(size(own)) : NONE);
  return block(
    "Recent",
    "",
    table(
      "Checkpoints",
      history,
      [
        ["#", (own) => [own.id, " ", own.is_savepoint && el("span.pill.info", "savepoint")]],
        ["Status", step, "text"],
        ["Started", (own) => clock(own.started)],
        ["Duration", (own) => meter(own.duration / longest, "", span(own.duration)), "wide"],
        ["State", known((own) => own.state_bytes), "number"],
        ["Written", known((own) => own.written_bytes), "number"],
      ],
      (own) => `${own.id} ${own.started}`,
    ),
  );
}

/** @param {Checkpoint} checkpoint */
function step({ step, failure }) {
  const tone = step === "completed" ? "good" : step === "failed" ? "bad" : "info";
  return [
    el("span.toned", { class: tone }, capitalized(step)),
    failure && el("p.muted", sentence(failure)),
  ];
}

/** @param {Status} status */
function sizes(status) {
  const rows = operators(status)
    .map(({ id, name, state_bytes }) => ({ id, name, size: state_bytes ?? 0 }))
    .filter((row) => row.size > 0)
    .sort((a, b) => b.size - a.size);
  return (
    rows.length > 0 &&
    block(
      "State by operator",
      "in the latest",
      table(
        "State by operator",
        rows,
        [
          ["Operator", (row) => row.name, "text"],
          ["Size", (row) => meter(row.size / rows[0].size, "", bytes(row.size)), "wide bar"],
        ],
        (row) => row.id,
      ),
    )
  );
}
