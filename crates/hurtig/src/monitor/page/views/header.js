// The bar that stays in view: the job's name, its state and its buttons.

import { el } from "../dom.js";
import { hasEnded, sum } from "../figures.js";
import { clock, plural, span } from "../format.js";
import { isLive, store } from "../store.js";
import { buttons } from "./actions.js";
import { capitalized } from "./widgets.js";

/** @type {Record<JobState, string>} */
const TONES = {
  INITIALIZING: "info",
  RUNNING: "good",
  RESTARTING: "warn",
  CANCELLING: "warn",
  CANCELED: "plain",
  FAILED: "bad",
  FINISHED: "info",
};

export function condition() {
  const { status, outage } = store;
  if (status && (outage === null || hasEnded(status))) {
    return { word: capitalized(status.state), tone: TONES[status.state] };
  }
  return outage ? { word: "Unreachable", tone: "bad" } : { word: "Connecting", tone: "plain" };
}

export function header() {
  const { status } = store;
  const { word, tone } = condition();
  return el(
    "header.top",
    el(
      "div.identity",
      el("img", { src: "page/icon.svg", alt: "hurtig", width: 24, height: 24 }),
      el("h1", { title: status?.name }, status?.name ?? "hurtig"),
      el("span.pill", { class: tone, role: "status" }, word),
    ),
    el("span.muted.about", status && (isLive() ? about(status) : `as of ${clock(status.now)}`)),
    status && buttons(status),
  );
}

/** @param {Status} status */
function about({ entered, state, now, processes }) {
  const workers = sum(processes, (process) => process.workers);
  const where = processes.length > 1 ? ` in ${processes.length} processes` : "";
  return `for ${span(now - (entered[state] ?? now))} · ${plural(workers, "worker")}${where}`;
}
