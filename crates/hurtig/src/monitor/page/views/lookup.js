// One key's state and timers.

import { request } from "../api.js";
import { el } from "../dom.js";
import { operators } from "../figures.js";
import { clock, instant } from "../format.js";
import { pretty } from "../json.js";
import { store, update } from "../store.js";
import { block, empty, more, problem, table } from "./widgets.js";

/** The number of the latest look-up, whose answer is the only one wanted. */
let latest = 0;

/**
 * @param {string} operator
 * @param {string} text
 */
export async function lookUp(operator, text) {
  const own = ++latest;
  update({ lookup: { operator, text, isAsking: true } });
  const path = `hurtig/operators/${operator}/key?${new URLSearchParams({ key: text })}`;
  /** @type {Answer<KeyState>} */
  const answer = await request(path, { isExact: true });
  if (own === latest)
    update({ lookup: { ...store.lookup, isAsking: false, answer, at: Date.now() } });
}

/** @param {Status} status */
export function lookupBlock(status) {
  const keyed = operators(status).filter((operator) => operator.is_keyed);
  if (keyed.length === 0) return block("Look up a key", "", empty("No operator has keyed state."));

  const { lookup } = store;
  const { id } = keyed.find((own) => own.id === (lookup.operator ?? store.operator)) ?? keyed[0];
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    lookUp(id, lookup.text);
  };
  /** @param {{ currentTarget: HTMLSelectElement }} event */
  const onChange = ({ currentTarget }) => {
    latest += 1;
    update({ lookup: { operator: currentTarget.value, text: lookup.text } });
  };
  /** @param {{ currentTarget: HTMLInputElement }} event */
  const onInput = ({ currentTarget }) =>
    update({ lookup: { ...lookup, text: currentTarget.value } });

  return block(
    "Look up a key",
    "plain text for a string, or else JSON",
    el(
      "form.lookup",
      { onSubmit },
      el(
        "select",
        { "aria-label": "Operator", value: id, onChange },
        keyed.map((own) => el("option", { value: own.id }, own.name)),
      ),
      el("input.data", {
        "aria-label": "Key",
        placeholder: "Key",
        value: lookup.text,
        spellcheck: false,
        autocapitalize: "off",
        onInput,
      }),
      el("button.button.primary", "Look up"),
    ),
    el(
      "div",
      { "aria-live": "polite" },
      lookup.isAsking && empty("Asking the job…"),
      lookup.answer &&
        (lookup.answer.value
          ? found(lookup.answer.value, lookup.at ?? 0)
          : problem(lookup.answer.error)),
    ),
  );
}

/**
 * @param {KeyState} state
 * @param {number} at
 */
function found({ key, instance, states, timers, omitted_timers }, at) {
  return [
    el(
      "h4",
      el("code", pretty(key)),
      el("span.muted", ` on instance ${instance}, at ${clock(at)}`),
    ),
    states.length + timers.length === 0 && empty("This key has no state and no timers."),
    states.length > 0 &&
      table("State", states, [
        ["State", (own) => [el("span.data", own.name), " ", el("span.muted", own.kind)], "text"],
        ["Value", (own) => [el("span.data", pretty(own.value)), more(own.omitted)], "text"],
      ]),
    timers.length > 0 &&
      table("Timers", timers, [
        ["Timer", (own) => `${own.domain} time`],
        ["Due", (own) => el("span", { title: String(own.time) }, instant(own.time))],
        timers.some((own) => own.window) && [
          "Window",
          (own) => own.window?.map(instant).join(" to "),
          "text",
        ],
      ]),
    more(omitted_timers),
  ];
}
