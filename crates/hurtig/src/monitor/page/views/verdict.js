// What someone on call needs first: whether the job is well, and if not, why.

import { el } from "../dom.js";
import { combined, hasEnded, operators } from "../figures.js";
import { date } from "../format.js";
import { store } from "../store.js";
import { reveal } from "./tabs.js";
import { sentence } from "./widgets.js";

export function verdict() {
  const { status, outage } = store;
  return el("section.verdict", { "aria-label": "Verdict" }, lines(status, outage));
}

/**
 * @param {Status | null} status
 * @param {string | null} outage
 */
function lines(status, outage) {
  if (status && hasEnded(status)) return ending(status);
  if (outage) return unreachable(status, outage);
  if (!status || outage !== null)
    return line("plain", "Connecting", "Asking the job for its figures.");

  const all = status.concerns.map(({ is_blocking, text, operator }) => {
    const heading = is_blocking
      ? "Stuck"
      : operator === status.bottleneck && operator
        ? "Bottleneck"
        : "Warning";
    return line(is_blocking ? "bad" : "warn", heading, sentence(text), show(operator));
  });
  return all.length > 0 ? all : calm(status);
}

/** @param {Status} status */
function calm(status) {
  switch (status.state) {
    case "INITIALIZING":
      return line("info", "Starting", "Processes are joining, and operators are being opened.");
    case "RESTARTING":
      return line("warn", "Restarting", lastFailure(status), showFailures());
    case "CANCELLING":
      return line("warn", "Cancelling", "The operators are being closed.");
  }
  // In an iteration, records flow long after the sources have finished.
  return combined(operators(status), (own) => own.records_out).per_second > 0
    ? line("good", "No concerns", "Records are flowing, and no operator holds the job back.")
    : line("plain", "Idle", "No record has moved in the last few seconds.");
}

/** @param {Status} status */
function ending(status) {
  const at = `at ${date(status.entered[status.state] ?? status.now)} UTC`;
  if (status.state === "FAILED") {
    return line("bad", "Ended", [`The job failed ${at}. `, lastFailure(status)], showFailures());
  }
  const how = status.state === "CANCELED" ? "was cancelled" : "finished";
  return line("info", "Ended", `The job ${how} ${at}. These are its last figures.`);
}

/**
 * @param {Status | null} status
 * @param {string} outage
 */
function unreachable(status, outage) {
  const age = status ? ` The figures below are from ${date(status.now)} UTC.` : "";
  const { outcome } = store;
  const wasEnded =
    outcome && outcome.action !== "savepoint" && outcome.answer && !outcome.answer.error;
  return wasEnded
    ? line("info", "Ended", `The job was told to ${outcome.action}, and no longer answers.${age}`)
    : line(
        "bad",
        "No contact",
        `The job has ended or cannot be reached: ${outage}.${age} Still trying.`,
      );
}

/** @param {Status} status */
function lastFailure({ failures }) {
  return failures.length > 0 && sentence(failures[0].message.split("\n")[0]);
}

/** @param {string | null} operator */
function show(operator) {
  return operator && el("button.link", { onClick: () => reveal("operator", operator) }, "Show");
}

function showFailures() {
  return el("button.link", { onClick: () => reveal("failures") }, "Show");
}

/**
 * @param {string} tone
 * @param {string} heading
 * @param {Child} text
 * @param {Child} [button]
 */
function line(tone, heading, text, button) {
  return el("div.line", { class: tone }, el("strong", heading), el("p", text), button);
}
