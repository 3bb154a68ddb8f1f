// Live state: one key's, and the broadcast rules in force.

import { el } from "../dom.js";
import { hasEnded, operators } from "../figures.js";
import { plural } from "../format.js";
import { pretty } from "../json.js";
import { store } from "../store.js";
import { lookupBlock } from "./lookup.js";
import { block, empty, more, problem, table } from "./widgets.js";

/** @param {Status} status */
export function statePanel(status) {
  const holders = operators(status).filter((operator) => operator.has_broadcast_state);
  const isGone = hasEnded(status) || Boolean(store.outage);
  const content = isGone
    ? empty("Only a running job has rules in force.")
    : holders.length === 0
      ? empty("No operator has broadcast state.")
      : holders.map(rules);
  return el("div.blocks", lookupBlock(status), block("Broadcast rules in force", "", content));
}

/** @param {Operator} operator */
function rules({ id, name }) {
  const answer = store.broadcasts[id];
  if (!answer) return empty("Asking ", el("code", name), "…");
  if (!answer.value) return problem(answer.error);
  return answer.value.states.map((state) => [
    el(
      "h4",
      el("code", state.name),
      " of ",
      el("code", name),
      el("span.muted", ` · ${plural(state.entries.length + state.omitted, "entry", "entries")}`),
    ),
    state.entries.length > 0 &&
      table(
        state.name,
        state.entries,
        [
          ["Key", ([key]) => pretty(key), "text data"],
          ["Value", ([, value]) => pretty(value), "text data"],
        ],
        ([key]) => pretty(key),
      ),
    more(state.omitted),
  ]);
}
