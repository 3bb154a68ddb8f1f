// Keeps the store fresh, at the least cost to the job: nothing is asked for that is not in view.

import { request } from "./api.js";
import { hasEnded, operators, selected } from "./figures.js";
import { events, store, update } from "./store.js";

const PERIOD = 1000;
const MAX_REST = 3000;
const PATIENCE = 4000;
const HISTORY = 15 * 60_000;

export function startPolling() {
  repeat(pollStatus);
  // These wait for the operators, and a stuck one must not hold up the status that says so.
  events.addEventListener("navigate", repeat(pollTab));
  document.addEventListener("visibilitychange", () => {
    const isBehind = Date.now() - heardAt > PATIENCE;
    update({ outage: store.outage ?? (isBehind ? "" : null) });
  });
}

/**
 * Runs `poll` once a period while the page is visible, and never twice at once.
 * @param {() => Promise<void>} poll
 * @returns {() => void} Runs it early.
 */
function repeat(poll) {
  let timer = 0;
  let isRunning = false;
  const run = async () => {
    if (isRunning || document.hidden) return;
    clearTimeout(timer);
    isRunning = true;
    const start = performance.now();
    try {
      await poll();
    } finally {
      isRunning = false;
      // A job that is slow to answer, as a very large one is, gets a longer rest.
      const took = performance.now() - start;
      timer = setTimeout(run, Math.max(PERIOD - took, Math.min(4 * took, MAX_REST)));
    }
  };
  document.addEventListener("visibilitychange", run);
  run();
  return run;
}

let heardAt = 0;

async function pollStatus() {
  // With `polling`, a job that ends waits for the next of these.
  /** @type {Answer<Status>} */
  const { value: status, error } = await request("hurtig/status?polling", { patience: PATIENCE });
  if (!status) return update({ outage: error });
  heardAt = Date.now();

  // After an outage, another run of the job may be answering.
  const isNew = store.status === null || Boolean(store.outage);
  const known = isNew ? [] : store.history;
  /** @type {[Answer<Point[]>, Answer<Config>]} */
  const [points, config] = await Promise.all([
    request(`hurtig/history?after=${known.at(-1)?.at ?? 0}`, { patience: PATIENCE }),
    !isNew && store.config?.value ? store.config : request("hurtig/config", { patience: PATIENCE }),
  ]);
  const history = [...known, ...(points.value ?? [])].filter(
    (own) => own.at > status.now - HISTORY,
  );
  // The first choice stays, so that the details do not jump as concerns come and go.
  const operator = selected(status, store.operator)?.id ?? null;
  update({ status, history, config, operator, outage: null });
  if (isNew) events.dispatchEvent(new Event("navigate"));
}

async function pollTab() {
  const { status, tab, outage } = store;
  if (!status || outage !== null) return;
  if (tab === "accumulators") {
    /** @type {Answer<Accumulator[]>} */
    const { value, error } = await request("hurtig/accumulators");
    update({ accumulators: value ?? store.accumulators, accumulatorsError: error ?? null });
  } else if (tab === "state" && !hasEnded(status)) {
    const asks = operators(status)
      .filter((operator) => operator.has_broadcast_state)
      .map(async ({ id }) => [
        id,
        await request(`hurtig/operators/${id}/broadcast`, { isExact: true }),
      ]);
    update({ broadcasts: Object.fromEntries(await Promise.all(asks)) });
  }
}
