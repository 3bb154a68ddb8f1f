// All that the page knows. Views read it, and every change draws them again.

import { hasEnded } from "./figures.js";

/**
 * @typedef {"savepoint" | "stop" | "cancel"} Action
 *
 * @typedef {object} Outcome
 * @property {Action} action
 * @property {Answer<string | null>} [answer] There is none while the job is at it.
 *
 * @typedef {object} Lookup
 * @property {string | null} operator
 * @property {string} text
 * @property {boolean} [isAsking]
 * @property {Answer<KeyState>} [answer]
 * @property {number} [at]
 *
 * @typedef {object} Store
 * @property {Status | null} status The last that came.
 * @property {string | null} outage Why that is not the present one. It is empty if the page
 *   has been hidden, and is only now asking again.
 * @property {Point[]} history
 * @property {Answer<Config> | null} config
 * @property {Accumulator[] | null} accumulators The last that came.
 * @property {string | null} accumulatorsError
 * @property {Record<string, Answer<BroadcastStates>>} broadcasts By operator.
 * @property {Lookup} lookup
 * @property {string} tab
 * @property {string | null} operator The id of the one that is selected.
 * @property {Action | null} confirming
 * @property {Outcome | null} outcome
 */

const place = new URLSearchParams(location.hash.slice(1));

/** @type {Readonly<Store>} */
export const store = {
  status: null,
  outage: null,
  history: [],
  config: null,
  accumulators: null,
  accumulatorsError: null,
  broadcasts: {},
  lookup: { operator: null, text: "" },
  tab: place.get("tab") ?? "operator",
  operator: place.get("operator"),
  confirming: null,
  outcome: null,
};

/** Whether the status is that of a job that is at work now. */
export function isLive() {
  return store.status !== null && store.outage === null && !hasEnded(store.status);
}

/** It fires `change`, and `navigate` when another tab is shown. */
export const events = new EventTarget();

/** @param {Partial<Store>} change */
export function update(change) {
  Object.assign(store, change);
  events.dispatchEvent(new Event("change"));
}

/**
 * The address keeps the choice, so that it can be reloaded and shared.
 * @param {string} tab
 * @param {string | null} [operator]
 */
export function navigate(tab, operator = store.operator) {
  const hash = new URLSearchParams(operator ? { tab, operator } : { tab });
  location.replace(`#${hash}`);
  update({ tab, operator });
  events.dispatchEvent(new Event("navigate"));
}
