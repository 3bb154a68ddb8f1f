// The job's stages, each with its operators, and the edges between them.

import { el } from "../dom.js";
import { combined, most, selected, share, work } from "../figures.js";
import { rate } from "../format.js";
import { arrange } from "../layout.js";
import { navigate, store } from "../store.js";
import { Component, createRef } from "../vendor/preact.js";
import { meter } from "./widgets.js";

/** Any smaller is hard to read, so the graph turns downwards, and then scrolls. */
const MIN_SCALE = 0.72;
const MAX_SCALE = 1.1;

const ICONS = {
  source: "M2 2v8l8-4z",
  function: "M6 2.5a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7",
  sink: "M2.5 2.5h7v7h-7z",
};

/** @type {typeof Component<{ status: Status }, { room: number }>} */
const Base = Component;

export class JobGraph extends Base {
  state = { room: 0 };
  /** @type {import("preact").RefObject<HTMLElement | null>} */
  frame = createRef();
  observer = new ResizeObserver(([entry]) => this.setState({ room: entry.contentRect.width }));
  shape = "";
  /** @type {import("../layout.js").Layout[]} Across, and down. */
  layouts = [];

  componentDidMount() {
    if (this.frame.current) this.observer.observe(this.frame.current);
  }

  componentWillUnmount() {
    this.observer.disconnect();
  }

  render() {
    const { status } = this.props;
    return el(
      "section.card.graph",
      { "aria-label": "Job graph" },
      el(
        "header",
        el("h2", "Job graph"),
        el("span.muted", "Times are of each stage's worst instance"),
      ),
      el(
        "div.frame",
        { ref: this.frame },
        this.state.room > 0 && status.stages.length > 0 && this.drawing(),
      ),
    );
  }

  drawing() {
    const { status } = this.props;
    const { stages } = status;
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
    const { room } = this.state;
    const [across, down] = this.layouts;
    const { width, height, boxes, edges } =
      across.width * MIN_SCALE <= room || across.width < down.width ? across : down;
    const scale = Math.min(MAX_SCALE, Math.max(MIN_SCALE, Math.floor((room / width) * 100) / 100));
    const chosen = store.tab === "operator" ? selected(status, store.operator) : undefined;

    return el(
      "div.extent",
      { style: pixels({ width: width * scale, height: height * scale }) },
      el(
        "div.canvas",
        { style: { ...pixels({ width, height }), transform: `scale(${scale})` } },
        el(
          "svg",
          { width, height, "aria-hidden": true },
          edges.map((own) => edge(own, stages)),
        ),
        stages.map((stage, index) => box(stage, boxes[index], status, chosen)),
      ),
    );
  }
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
    holds_watermark && el("text", { x: label.x, y: label.y + 13 }, "holds watermark"),
  );
}

/**
 * @param {Stage} stage
 * @param {import("../layout.js").Box} place
 * @param {Status} status
 * @param {Operator | undefined} chosen
 */
function box({ id, name, operators, instances }, place, status, chosen) {
  const concerns = status.concerns.filter((own) => operators.some(({ id }) => id === own.operator));
  const isStuck = concerns.some((own) => own.is_blocking);
  const isBottleneck = operators.some((own) => own.id === status.bottleneck);
  const isFinished = instances.length > 0 && instances.every((own) => own.is_finished);
  const [flag, tone] = isStuck
    ? ["Stuck", "bad"]
    : isBottleneck
      ? ["Bottleneck", "warn"]
      : [isFinished && "Finished", "plain"];
  return el(
    "div.stage",
    { key: id, role: "group", "aria-label": name, class: tone, style: pixels(place) },
    flag && el("span.flag", flag),
    el("span.width", { title: "Instances" }, `×${instances.length}`),
    operators.map((operator) => row(operator, status, operator === chosen)),
    el(
      "div.load",
      el("span", "Busy"),
      meter(
        most(instances, (own) => share(own.busy)),
        "busy",
      ),
      el("span", "Back-pressured"),
      meter(
        most(instances, (own) => share(own.back_pressured)),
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
  const { per_second } = combined([operator], work(operator));
  return el(
    "button.operator",
    { title: name, class: tone, "aria-pressed": isChosen, onClick: () => navigate("operator", id) },
    el("svg", { viewBox: "0 0 12 12", "aria-hidden": true }, el("path", { d: ICONS[kind] })),
    el("span.name", name),
    el("span.rate", { class: per_second === 0 && "muted" }, rate(per_second)),
  );
}

/** @param {Record<string, number>} lengths */
function pixels(lengths) {
  return Object.fromEntries(Object.entries(lengths).map(([name, own]) => [name, `${own}px`]));
}
