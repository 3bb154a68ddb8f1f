// Where the graph's stages and edges go. The sizes are those of `styles/graph.css`.

import { Graph, layout } from "./vendor/dagre.js";

const WIDTH = 224;
const PADDING = 5;
const GAP = 24;
const ROW = 28;
const FOOTER = 47;
/** Any more take too long to untangle. */
const MAX_STAGES = 150;
const LABEL = { width: 64, height: 16, labelpos: /** @type {const} */ ("c") };

/**
 * @typedef {{ x: number, y: number }} Spot
 * @typedef {{ left: number, top: number, width: number, height: number }} Box
 * @typedef {{ stage: number, input: number, path: string, tip: string, label: Spot }} Edge
 * @typedef {{ width: number, height: number, boxes: Box[], edges: Edge[] }} Layout
 */

/**
 * @param {Stage[]} stages
 * @param {boolean} isAcross Whether records flow to the right, or else down.
 * @returns {Layout}
 */
export function arrange(stages, isAcross) {
  if (stages.length > MAX_STAGES) return list(stages);
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: isAcross ? "LR" : "TB", ranksep: isAcross ? 22 : 32, nodesep: GAP });
  const links = stages.flatMap((own, stage) =>
    own.inputs.map((from, input) => ({ stage, input, from })),
  );
  stages.forEach((stage, index) => {
    graph.setNode(String(index), { width: WIDTH, height: heightOf(stage) });
  });
  for (const { stage, input, from } of links) {
    graph.setEdge(String(from.stage), String(stage), { ...LABEL }, String(input));
  }
  layout(graph);

  const boxes = stages.map((_, index) => {
    const { x, y, width, height } = graph.node(String(index));
    return { left: x - width / 2, top: y - height / 2, width, height };
  });
  const routes = links.map(({ stage, input, from }) =>
    graph.edge(String(from.stage), String(stage), String(input)),
  );
  const edges = links.map(({ stage, input, from }, index) => {
    const [source, target, route] = [boxes[from.stage], boxes[stage], routes[index]];
    const row = stages[from.stage].operators.findIndex((own) => own.id === from.operator);

    // A stage's inputs arrive side by side, in an order in which they do not cross.
    const side = isAcross ? "y" : "x";
    const rivals = routes.filter((_, other) => links[other].stage === stage);
    rivals.sort((a, b) => a.points.at(-2)[side] - b.points.at(-2)[side]);
    const slot = (rivals.indexOf(route) + 1) / (rivals.length + 1);

    const start = isAcross
      ? { x: source.left + WIDTH, y: source.top + PADDING + ROW * (row + 0.5) }
      : { x: source.left + WIDTH / 2, y: source.top + source.height };
    const end = isAcross
      ? { x: target.left - 6, y: target.top + target.height * slot }
      : { x: target.left + WIDTH * slot, y: target.top - 6 };
    // Between neighbours nothing is in the way, and one bend will do.
    const isShort = route.points.length === 3;
    const middle = { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 };
    return {
      stage,
      input,
      path: curve([start, ...(isShort ? [] : route.points.slice(1, -1)), end], isAcross),
      tip: `M${end.x},${end.y}${isAcross ? "m0,-4l6,4l-6,4z" : "m-4,0l4,6l4,-6z"}`,
      label: isShort ? middle : { x: route.x, y: route.y },
    };
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, boxes, edges };
}

/**
 * One stage below the other, without edges.
 * @param {Stage[]} stages
 * @returns {Layout}
 */
function list(stages) {
  let bottom = 0;
  const boxes = stages.map((stage) => {
    const box = { left: 0, top: bottom, width: WIDTH, height: heightOf(stage) };
    bottom += box.height + GAP;
    return box;
  });
  return { width: WIDTH, height: bottom - GAP, boxes, edges: [] };
}

/** @param {Stage} stage */
function heightOf(stage) {
  return 2 * PADDING + ROW * stage.operators.length + FOOTER;
}

/**
 * A path that passes each spot in the direction of the flow.
 * @param {Spot[]} spots
 * @param {boolean} isAcross
 */
function curve([first, ...rest], isAcross) {
  const bends = rest.map((to, index) => {
    const from = rest[index - 1] ?? first;
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    const controls = isAcross ? `${x},${from.y} ${x},${to.y}` : `${from.x},${y} ${to.x},${y}`;
    return `C${controls} ${to.x},${to.y}`;
  });
  return `M${first.x},${first.y}${bends.join("")}`;
}
