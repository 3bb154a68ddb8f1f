// Throughput and lag over the last quarter of an hour.

import { el } from "../dom.js";
import { most, operators } from "../figures.js";
import { clock, compact, NONE, rate, span, TIME_UNITS } from "../format.js";
import { Component } from "../vendor/preact.js";

/** The least time across a chart, and the longest between two points that a line joins. */
const MIN_RANGE = 60_000;
const MAX_GAP = 5000;

/**
 * @typedef {[name: string, value: (point: Point) => number | null]} Series
 *
 * @typedef {object} Chart
 * @property {string} title
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {(value: number) => number} ceiling A round number that is at least this.
 */

/** @type {Chart} */
const THROUGHPUT = {
  title: "Throughput",
  series: [
    ["Read", (point) => point.read],
    ["Written", (point) => point.written],
  ],
  format: rate,
  ceiling: roundUp,
};

/** @type {Chart} */
const LAG = {
  title: "Watermark lag",
  series: [["", (point) => point.watermark_lag]],
  format: span,
  ceiling(value) {
    const [, unit] = TIME_UNITS.find(([, own]) => value >= own) ?? ["ms", 1];
    return roundUp(value / unit) * unit;
  },
};

/** @type {Chart} */
const BACKLOG = {
  title: "Unread records",
  series: [["", (point) => point.pending_records]],
  format: compact,
  ceiling: roundUp,
};

/** @type {typeof Component<{ status: Status, history: Point[] }, { cursor: number | null }>} */
const Base = Component;

export class Charts extends Base {
  /** @type {{ cursor: number | null }} Where the pointer is in any of the charts, from 0 to 1. */
  state = { cursor: null };

  render() {
    const { status, history } = this.props;
    const shown = [
      THROUGHPUT,
      operators(status).some((own) => own.has_event_time) && LAG,
      history.some((point) => point.pending_records !== null) && BACKLOG,
    ];
    return el(
      "div.card.charts",
      shown.map((chart) => chart && this.figure(chart)),
    );
  }

  /** @param {Chart} chart */
  figure({ title, series, format, ceiling }) {
    const { status, history } = this.props;
    const { cursor } = this.state;
    const end = history.at(-1)?.at ?? status.now;
    const range = Math.max(MIN_RANGE, end - (history[0]?.at ?? end));
    const x = (/** @type {Point} */ point) => 100 - ((end - point.at) / range) * 100;
    const pointed = cursor === null ? undefined : history.find((own) => x(own) >= cursor * 100);
    const current = pointed ?? history.at(-1);

    const values = series.flatMap(([, value]) => history.map((point) => value(point) ?? 0));
    // A watermark can be ahead of the clock.
    const depth = most(values, (own) => -own);
    const height = most(values, (own) => own);
    const top = depth > 0 && height === 0 ? 0 : ceiling(height);
    const bottom = depth > 0 ? -ceiling(depth) : 0;
    const y = (/** @type {number} */ value) => ((top - value) / (top - bottom)) * 100;

    const legend = series.map(([name, value], index) => {
      const own = current ? value(current) : null;
      const figure = el("b", own === null ? NONE : format(own));
      return el(`span.series-${index}`, name && el("i"), name && `${name} `, figure);
    });
    const lines = series.map(([, value], index) =>
      el(
        `g.series-${index}`,
        runs(history, value).map((run) => {
          const spots = run.map((own) => `${x(own).toFixed(2)},${y(value(own) ?? 0).toFixed(2)}`);
          const line = `M${spots.join("L")}`;
          const area = `${line}V${y(0)}H${x(run[0])}z`;
          return [el("path.area", { d: area }), el("path.trace", { d: line })];
        }),
      ),
    );
    return el(
      "figure.chart",
      { "aria-label": title },
      el("figcaption", el("h2", title), el("span.legend", legend)),
      el(
        "div.scale",
        [top, (top + bottom) / 2, bottom].map((own) => el("span", own ? format(own) : "0")),
      ),
      el(
        "svg",
        {
          viewBox: "0 0 100 100",
          preserveAspectRatio: "none",
          "aria-hidden": true,
          onPointerMove: this.point,
          onPointerLeave: () => this.setState({ cursor: null }),
        },
        el("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
        lines,
        pointed && el("path.cursor", { d: `M${x(pointed)},0V100` }),
      ),
      el(
        "div.times",
        el("span", clock(end - range)),
        el("b", pointed && clock(pointed.at)),
        el("span", clock(end)),
      ),
    );
  }

  /** @param {PointerEvent & { currentTarget: Element }} event */
  point = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    this.setState({ cursor: (event.clientX - left) / width });
  };
}

/**
 * The stretches in which a series has values.
 * @param {Point[]} history
 * @param {Series[1]} value
 */
function runs(history, value) {
  /** @type {Point[][]} */
  const all = [];
  history.forEach((point, index) => {
    if (value(point) === null) return;
    const before = history[index - 1];
    if (!before || value(before) === null || point.at - before.at > MAX_GAP) all.push([]);
    all[all.length - 1].push(point);
  });
  return all;
}

/**
 * A round number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return power * ([2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
