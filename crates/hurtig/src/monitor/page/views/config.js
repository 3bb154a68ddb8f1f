// The job's settings, which come without secrets, and its processes.

import { el } from "../dom.js";
import { store } from "../store.js";
import { ago, block, empty, problem, table } from "./widgets.js";

/** @param {Status} status */
export function configPanel({ processes, now }) {
  return el(
    "div.blocks",
    block("Settings", "secrets are hidden", settings()),
    block(
      "Processes",
      "",
      table("Processes", processes, [
        ["#", (_, index) => index],
        ["Host", (own) => own.host, "text"],
        ["Workers", (own) => own.workers, "number"],
        [
          "Last heard",
          (own) => (own.heard_at === null ? "none yet" : ago(own.heard_at, now)),
          "number",
        ],
      ]),
    ),
  );
}

function settings() {
  const { config } = store;
  if (!config?.value) return config && problem(config.error);
  const rows = Object.entries(config.value.settings);
  if (rows.length === 0) return empty("Every setting has its default.");
  return table("Settings", rows, [
    ["Key", ([key]) => key, "text data"],
    ["Value", ([, value]) => String(value), "text data"],
  ]);
}
