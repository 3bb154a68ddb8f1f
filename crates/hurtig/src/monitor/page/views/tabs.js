// The details, of which one kind is shown at a time.

import { el } from "../dom.js";
import { count } from "../format.js";
import { navigate, store } from "../store.js";
import { accumulatorsPanel } from "./accumulators.js";
import { checkpointsPanel } from "./checkpoints.js";
import { configPanel } from "./config.js";
import { failuresPanel } from "./failures.js";
import { operatorPanel } from "./operator.js";
import { statePanel } from "./state.js";

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} name
 * @property {(status: Status) => Child} panel
 * @property {(status: Status) => number} [faults]
 */

/** @type {Tab[]} */
const TABS = [
  { id: "operator", name: "Operator", panel: operatorPanel },
  { id: "accumulators", name: "Accumulators", panel: accumulatorsPanel },
  { id: "state", name: "Live state", panel: statePanel },
  {
    id: "checkpoints",
    name: "Checkpoints",
    panel: checkpointsPanel,
    faults: (own) => own.checkpoints.failed,
  },
  { id: "failures", name: "Failures", panel: failuresPanel, faults: (own) => own.failure_count },
  { id: "config", name: "Configuration", panel: configPanel },
];

/** @param {Status} status */
export function tabs(status) {
  const shown = TABS.find((tab) => tab.id === store.tab) ?? TABS[0];
  const buttons = TABS.map((tab) => {
    const faults = tab.faults?.(status) ?? 0;
    return el(
      "button",
      {
        id: `tab-${tab.id}`,
        role: "tab",
        "aria-selected": tab === shown,
        "aria-controls": "panel",
        tabIndex: tab === shown ? 0 : -1,
        onClick: () => navigate(tab.id),
      },
      tab.name,
      faults > 0 && el("span.pill.bad", count(faults)),
    );
  });
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    const at = TABS.indexOf(shown);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % TABS.length, Home: 0, End: -1 }[
      event.key
    ];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    reveal((TABS.at(to) ?? shown).id);
  };
  return el(
    "section.card.details",
    el("div.tabs", { role: "tablist", "aria-label": "Details", onKeyDown }, buttons),
    el(
      "div.panel",
      { key: shown.id, id: "panel", role: "tabpanel", "aria-labelledby": `tab-${shown.id}` },
      shown.panel(status),
    ),
  );
}

/**
 * Shows a tab, and brings it into view.
 * @param {string} tab
 * @param {string} [operator]
 */
export function reveal(tab, operator) {
  navigate(tab, operator);
  document.getElementById(`tab-${tab}`)?.focus({ preventScroll: true });
  document.querySelector(".details")?.scrollIntoView({ block: "nearest" });
}
