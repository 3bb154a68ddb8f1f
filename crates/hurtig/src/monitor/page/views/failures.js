// What has ended the job's attempts.

import { el } from "../dom.js";
import { date } from "../format.js";
import { isLive } from "../store.js";
import { ago, empty, more } from "./widgets.js";

/** @param {Status} status */
export function failuresPanel(status) {
  const { failures, failure_count, now } = status;
  if (failures.length === 0) return empty("The job has had no failure.");
  const items = failures.map(({ at, kind, operator, message }, index) =>
    el(
      "li",
      { key: failure_count - index },
      el(
        "header.heading",
        el("span.pill.bad", kind),
        operator && el("code", operator),
        el("span.muted", date(at), isLive() && ` · ${ago(at, now)}`),
      ),
      el("pre.data", message),
    ),
  );
  return [el("ol.failures", items), more(failure_count - failures.length)];
}
