// What the page works out from a status.

import { END_OF_TIME } from "./format.js";

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} figure
 */
export function sum(items, figure) {
  return items.reduce((total, item) => total + figure(item), 0);
}

/**
 * The greatest figure, or 0 if none is above that.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} figure
 */
export function most(items, figure) {
  return items.reduce((greatest, item) => Math.max(greatest, figure(item)), 0);
}

/** @param {Status} status */
export function hasEnded(status) {
  return ["FINISHED", "CANCELED", "FAILED"].includes(status.state);
}

/** @param {Status} status */
export function operators(status) {
  return status.stages.flatMap((stage) => stage.operators);
}

/**
 * @param {Status} status
 * @param {string | null} id
 */
export function operatorById(status, id) {
  return operators(status).find((operator) => operator.id === id);
}

/**
 * The sources whose records reach a stage.
 * @param {Status} status
 * @param {number} stage
 */
export function sourcesOf({ stages }, stage) {
  const reached = new Set([stage]);
  for (const index of reached) for (const input of stages[index].inputs) reached.add(input.stage);
  return [...reached]
    .flatMap((index) => stages[index].operators)
    .filter((own) => own.kind === "source");
}

/**
 * The sum over the operators' instances.
 * @param {Operator[]} among
 * @param {(instance: OperatorInstance) => Tally} tally
 * @returns {Tally}
 */
export function combined(among, tally) {
  const all = among.flatMap((operator) => operator.instances).map(tally);
  return { total: sum(all, (own) => own.total), per_second: sum(all, (own) => own.per_second) };
}

/**
 * The records that measure an operator's work: a source has none coming in.
 * @param {Operator} operator
 * @returns {(instance: OperatorInstance) => Tally}
 */
export function work(operator) {
  return (own) => (operator.kind === "source" ? own.records_out : own.records_in);
}

/**
 * The part of the time, from 0 to 1, that a tally of milliseconds takes.
 * @param {Tally} time
 */
export function share(time) {
  return Math.min(1, time.per_second / 1000);
}

/**
 * The least watermark, which is `null` if one has yet to come.
 * @param {(number | null)[]} watermarks
 */
export function least(watermarks) {
  return watermarks.reduce(
    (a, b) => (a === null || b === null ? null : Math.min(a, b)),
    END_OF_TIME,
  );
}

/**
 * The operator that the user has chosen, or else the one most worth a look.
 * @param {Status} status
 * @param {string | null} chosen
 * @returns {Operator | undefined}
 */
export function selected(status, chosen) {
  const all = operators(status);
  const ids = [chosen, ...status.concerns.map((own) => own.operator), status.bottleneck];
  const named = ids.map((id) => all.find((own) => own.id === id)).find(Boolean);
  return named ?? all.find((own) => own.is_keyed) ?? all[0];
}
