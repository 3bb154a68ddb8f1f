// The whole page, the most urgent first.

import { el } from "../dom.js";
import { plural } from "../format.js";
import { isLive, store } from "../store.js";
import { h } from "../vendor/preact.js";
import { confirmation, outcome } from "./actions.js";
import { Charts } from "./charts.js";
import { JobGraph } from "./graph.js";
import { condition, header } from "./header.js";
import { tabs } from "./tabs.js";
import { totals } from "./totals.js";
import { verdict } from "./verdict.js";

export function app() {
  const { status, history } = store;
  return [
    header(),
    el(
      "main",
      { class: !isLive() && "stale" },
      outcome(),
      verdict(),
      status && [
        totals(status),
        el("div.overview.live", h(JobGraph, { status }), h(Charts, { status, history })),
        tabs(status),
        el("footer.muted", "Job ", el("code", status.id), " · Times in UTC"),
      ],
    ),
    status && confirmation(status),
  ];
}

/** It tells the state from among other tabs. */
export function title() {
  const { status } = store;
  if (!status) return "hurtig";
  // A hidden page asks for nothing, so it cannot vouch for the state.
  if (document.hidden) return status.name;
  const concerns = isLive() ? status.concerns.length : 0;
  return `${status.name} · ${concerns ? plural(concerns, "concern") : condition().word}`;
}
