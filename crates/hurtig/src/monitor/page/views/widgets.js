// The pieces that several views share.

import { el } from "../dom.js";
import { most } from "../figures.js";
import { clock, count, percent, span } from "../format.js";
import { isLive } from "../store.js";

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 * @param {string | false} [tone]
 */
export function fact(label, value, note, tone) {
  return el(
    "div.fact",
    { key: label, class: tone },
    el("dt", label),
    el("dd.value", value),
    el("dd.note", note),
  );
}

/**
 * @param {Child} title
 * @param {Child} note
 * @param {...Child} content
 */
export function block(title, note, ...content) {
  return el("section.block", el("header", el("h3", title), el("span.muted", note)), ...content);
}

/** @param {...Child} text */
export function empty(...text) {
  return el("p.empty", ...text);
}

/** @param {string} message */
export function problem(message) {
  return el("p.problem", sentence(message));
}

/**
 * A message of the job's, which has names in backticks.
 * @param {string} text
 */
export function sentence(text) {
  const parts = text.replace(/^[a-z]+\b(?![-.:_])/, capitalized).split("`");
  if (parts.length % 2 === 0) return text;
  return parts.map((part, index) => (index % 2 ? el("code", part) : part));
}

/**
 * An age is only true while the figures are live.
 * @param {number} at
 * @param {number} now
 */
export function ago(at, now) {
  if (!isLive()) return `at ${clock(at)}`;
  return now - at < 1000 ? "just now" : `${span(now - at)} ago`;
}

/** @param {string} word */
export function capitalized(word) {
  return word.charAt(0).toUpperCase() + word.slice(1).toLowerCase();
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} [tone]
 * @param {string} [text]
 */
export function meter(share, tone, text = percent(share)) {
  const fill = el("span", { style: { width: `${share * 100}%` } });
  return el("span.meter", { class: tone }, el("span.track", fill), el("span.figure", text));
}

/**
 * @param {string} label What the bars show, for those who cannot see them.
 * @param {{ value: number, title: string, tone?: string | false }[]} bars
 */
export function columns(label, bars) {
  const top = most(bars, (bar) => bar.value) || 1;
  return el(
    "div.columns",
    { role: "img", "aria-label": label, class: bars.length > 64 && "dense" },
    bars.map(({ value, title, tone }) => {
      const height = value > 0 ? `max(2px, ${(value / top) * 100}%)` : "0";
      return el("span", { title, class: tone }, el("span", { style: { height } }));
    }),
  );
}

/**
 * @template T
 * @typedef {[heading: string, cell: (row: T, index: number) => Child, style?: string]} Column
 */

/**
 * @template T
 * @param {string} label
 * @param {T[]} rows
 * @param {(Column<T> | false)[]} wanted
 * @param {(row: T) => string | number} [key] What names a row, if rows come and go.
 */
export function table(label, rows, wanted, key) {
  const shown = wanted.filter((column) => column !== false);
  const headings = shown.map(([heading, , style]) =>
    el("th", { scope: "col", class: style }, heading),
  );
  const body = rows.map((row, index) =>
    el(
      "tr",
      { key: key?.(row) ?? index },
      shown.map(([, cell, style]) => el("td", { class: style }, cell(row, index))),
    ),
  );
  return el(
    "div.scroll",
    el("table", { "aria-label": label }, el("thead", el("tr", headings)), el("tbody", body)),
  );
}

/** @param {number} omitted */
export function more(omitted) {
  return omitted > 0 && el("p.muted.more", `and ${count(omitted)} more`);
}
