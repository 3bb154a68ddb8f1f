// The job's stages, each with its operators, and the edges between them.

import { el } from "../dom.js";
import { combined, most, share, work } from "../figures.js";
import { rate, shortName } from "../format.js";
import { arrange } from "../layout.js";
import { navigate, store } from "../store.js";
import { Component, createRef } from "../vendor/preact.js";
import { meter } from "./widgets.js";

/** @typedef {import("../layout.js").Layout} Layout */

/** Any smaller is hard to read, so the graph scrolls. */
const MIN_SCALE = 0.7;
const MAX_SCALE = 1;
/** The charts make way for the graph before it shrinks below this. */
const GOOD_SCALE = 0.85;
/** What the frame has room for, and what its padding and scroll bar take of the width. */
const MAX_HEIGHT = 556;
const MARGIN = 50;

const ICONS = {
  source: "M2 2v8l8-4z",
  function: "M6 2.5a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7",
  sink: "M2.5 2.5h7v7h-7z",
};

/** @type {typeof Component<{ status: Status }, { room: number, pageRoom: number }>} */
const Base = Component;

export class JobGraph extends Base {
  /** The width inside the frame, and what that would be without the charts beside it. */
  state = { room: 0, pageRoom: 0 };
  /** @type {import("preact").RefObject<HTMLElement | null>} */
  frame = createRef();
  observer = new ResizeObserver(([{ target, contentRect }]) => {
    const pageRoom = (target.closest(".overview")?.clientWidth ?? 0) - MARGIN;
    this.setState({ room: contentRect.width, pageRoom });
  });
  shape = "";
  /** @type {Layout[]} Across, and down. */
  layouts = [];
  /** @type {Element | null} The selected operator, when it was last brought into view. */
  revealed = null;

  componentDidMount() {
    if (this.frame.current) this.observer.observe(this.frame.current);
  }

  componentDidUpdate() {
    const frame = this.frame.current;
    const chosen = frame?.querySelector("[aria-pressed=true]");
    if (!frame || !chosen || chosen === this.revealed) return;
    this.revealed = chosen;
    // `scrollIntoView` would move the page too.
    const [own, view] = [chosen, frame].map((element) => element.getBoundingClientRect());
    if (
      own.left < view.left ||
      own.right > view.right ||
      own.top < view.top ||
      own.bottom > view.bottom
    ) {
      frame.scrollBy(
        own.x - view.x - (view.width - own.width) / 2,
        own.y - view.y - view.height / 2,
      );
    }
  }

  componentWillUnmount() {
    this.observer.disconnect();
  }

  render() {
    const layout = this.state.room > 0 && this.props.status.stages.length > 0 && this.layout();
    return el(
      "section.card.graph",
      {
        "aria-label": "Job graph",
        style: pixels({ flexBasis: (layout ? layout.width * GOOD_SCALE : 0) + MARGIN }),
      },
      el(
        "header",
        el("h2", "Job graph"),
        el("span.muted", "A meter shows the stage's highest instance"),
      ),
      el("div.frame", { ref: this.frame }, layout && this.drawing(layout)),
    );
  }

  /** Across if that fits, and else the one that comes closer. */
  layout() {
    const { stages } = this.props.status;
    const shape = JSON.stringify(
      stages.map((own) => [
        own.operators.map(({ id }) => id),
        own.inputs.map((from) => from.operator),
      ]),
    );
    if (shape !== this.shape) {
      this.shape = shape;
      this.layouts = [arrange(stages, true), arrange(stages, false)];
    }
    const [across, down] = this.layouts;
    const { pageRoom } = this.state;
    const fits = across.width * MIN_SCALE <= pageRoom;
    return fits || fit(across, pageRoom) > fit(down, pageRoom) ? across : down;
  }

  /** @param {Layout} layout */
  drawing(layout) {
    const { status } = this.props;
    const { width, height, boxes, edges } = layout;
    const scale = Math.min(MAX_SCALE, Math.max(MIN_SCALE, fit(layout, this.state.room)));
    const chosen = store.tab === "operator" ? store.operator : null;
    return el(
      "div.extent",
      { style: pixels({ width: width * scale, height: height * scale }) },
      el(
        "div.canvas",
        { style: { ...pixels({ width, height }), transform: `scale(${scale})` } },
        el(
          "svg",
          { width, height, "aria-hidden": true },
          edges.map((own) => edge(own, status.stages)),
        ),
        status.stages.map((stage, index) => box(stage, boxes[index], status, chosen)),
      ),
    );
  }
}

/**
 * The scale at which all of a layout is in view.
 * @param {Layout} layout
 * @param {number} room
 */
function fit({ width, height }, room) {
  return Math.floor(Math.min(room / width, MAX_HEIGHT / height) * 100) / 100;
}

/**
 * @param {import("../layout.js").Edge} edge
 * @param {Stage[]} stages
 */
function edge({ stage, input, path, tip, label }, stages) {
  const { strategy, holds_watermark } = stages[stage].inputs[input];
  return el(
    "g.edge",
    {
      class: [strategy === "BROADCAST" && "broadcast", holds_watermark && "holds"]
        .filter(Boolean)
        .join(" "),
    },
    el("path.wire", { d: path }),
    el("path.tip", { d: tip }),
    el("text", label, strategy.toLowerCase()),
    holds_watermark &&
      ["holds", "watermark"].map((word, line) =>
        el("text", { x: label.x, y: label.y + 15 + 13 * line }, word),
      ),
  );
}

/**
 * @param {Stage} stage
 * @param {import("../layout.js").Box} place
 * @param {Status} status
 * @param {string | null} chosen
 */
function box({ id, name, operators, instances }, place, status, chosen) {
  const concerns = status.concerns.filter((own) => operators.some(({ id }) => id === own.operator));
  const isStuck = concerns.some((own) => own.is_blocking);
  const isBottleneck = operators.some((own) => own.id === status.bottleneck);
  const active = instances.filter((own) => !own.is_finished);
  const [flag, tone] = isStuck
    ? ["Stuck", "bad"]
    : isBottleneck
      ? ["Bottleneck", "warn"]
      : [active.length === 0 && "Finished", "plain"];
  return el(
    "div.stage",
    { key: id, role: "group", "aria-label": name, class: tone, style: pixels(place) },
    flag && el("span.flag", flag),
    el("span.width", { title: "Instances" }, `×${instances.length}`),
    operators.map((operator) => row(operator, status, operator.id === chosen)),
    el(
      "div.load",
      el("span", "Busy"),
      meter(
        most(active, (own) => share(own.busy)),
        "busy",
      ),
      el("span", "Back-pressured"),
      meter(
        most(active, (own) => share(own.back_pressured)),
        "pressed",
      ),
    ),
  );
}

/**
 * @param {Operator} operator
 * @param {Status} status
 * @param {boolean} isChosen
 */
function row(operator, status, isChosen) {
  const { id, name, kind } = operator;
  const concern = status.concerns.find((own) => own.operator === id);
  const tone = concern?.is_blocking ? "bad" : (concern || id === status.bottleneck) && "warn";
  const onClick = () => {
    navigate("operator", id);
    // In a small window nothing else would show that the click has done something.
    document.querySelector(".panel .facts")?.scrollIntoView({ block: "nearest" });
  };
  const { per_second } = combined([operator], work(operator));
  return el(
    "button.operator",
    { title: name, class: tone, "aria-pressed": isChosen, onClick },
    el("svg", { viewBox: "0 0 12 12", "aria-hidden": true }, el("path", { d: ICONS[kind] })),
    el("span.name", shortName(name)),
    el("span.rate", { class: per_second === 0 && "muted" }, rate(per_second)),
  );
}

/** @param {Record<string, number>} lengths */
function pixels(lengths) {
  return Object.fromEntries(Object.entries(lengths).map(([name, own]) => [name, `${own}px`]));
}
