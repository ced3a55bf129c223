// What the map's colours stand for. An overlay gives each cell a fill and a reading, and a legend.

import { campaignChoice } from "./campaigns.js";
import { levelColor, RAMP_GRADIENT, ramp, segmentColor } from "./colors.js";
import { h } from "./dom.js";
import { count, times } from "./format.js";
import { levelKey } from "./levels.js";
import { segmentName, state, update } from "./store.js";

const rampLegend = (low, high) =>
  h(
    "div.legend",
    h("bdi", low),
    h("span.ramp", { style: `background: ${RAMP_GRADIENT}` }),
    h("bdi", high),
  );

function similarityOverlay(cells) {
  const sorted = cells.map((cell) => cell.distance).sort((a, b) => a - b);
  // A few steep cells would otherwise wash all the others out.
  const [low, high] = [sorted[0], sorted[Math.floor(0.95 * (sorted.length - 1))]];
  return {
    fill: (cell) => ramp(1 - (cell.distance - low) / (high - low || 1)),
    reading: (cell) => `${cell.distance.toFixed(2)} from its neighbours`,
    legend: rampLegend("Unlike its neighbours", "Alike"),
    help: "Choose a cell to see the kind of user it stands for. Bright areas are clusters.",
  };
}

function usersOverlay(cells) {
  const most = Math.max(1, ...cells.map((cell) => cell.users));
  return {
    fill: (cell) => ramp(Math.sqrt(cell.users / most)),
    reading: () => null,
    legend: rampLegend("0", `${count(most)} users`),
    help: "About how many users are nearest to each cell, on a square-root scale.",
  };
}

function segmentsOverlay() {
  return {
    fill: (cell) => segmentColor(cell.segment),
    reading: () => null,
    legend: h("div.legend", "Numbers and colours are those of the list of segments."),
    help: "The segment that each cell is nearest to.",
  };
}

function topicOverlay() {
  const index = Math.min(state.topic, state.schema.topics.length - 1);
  const topic = state.schema.topics[index];
  const level = (cell) => cell.levels[topic.name];
  const color = (cell) =>
    topic.ordered
      ? ramp(cell.mean_ranks[index] / (topic.levels.length - 1))
      : levelColor(topic, topic.levels.indexOf(level(cell)));
  const options = state.schema.topics.map(({ name }, i) =>
    h("option", { selected: i === index }, name),
  );
  const onchange = (event) => update({ topic: event.target.selectedIndex });
  return {
    fill: color,
    reading: (cell) => `${topic.name}: ${level(cell)}`,
    control: h("select", { "aria-label": "Topic to show", onchange }, options),
    legend: topic.ordered ? rampLegend(topic.levels[0], topic.levels.at(-1)) : levelKey(topic),
    help: [
      `The ${topic.ordered ? "mean" : "commonest"} level of `,
      h("b", h("bdi", topic.name)),
      ". Cells with few users are pooled.",
    ],
  };
}

function liftOverlay() {
  const lifts = new Map(state.campaign?.segments.map(({ id, lift }) => [id, lift]));
  const [top, liftOf] = [Math.max(2, ...lifts.values()), (cell) => lifts.get(cell.segment) ?? null];
  return {
    fill: (cell) => (liftOf(cell) === null ? "var(--withheld)" : ramp(liftOf(cell) / top)),
    reading: (cell) => (liftOf(cell) === null ? "too few outcomes" : `lift ${times(liftOf(cell))}`),
    control: state.campaign && campaignChoice(),
    legend: rampLegend(times(0), times(top)),
    help: "The campaign's lift in each cell's segment. Grey ones have too few outcomes.",
  };
}

export const OVERLAYS = {
  similarity: { title: "Similarity", of: similarityOverlay },
  users: { title: "Users", of: usersOverlay },
  segments: { title: "Segments", of: segmentsOverlay },
  topic: { title: "Topic", of: topicOverlay },
  campaigns: { title: "Lift", of: liftOverlay },
};

export const describeCell = (cell, overlay) =>
  [
    `Row ${cell.row + 1}, column ${cell.column + 1}`,
    `about ${count(cell.users)} users`,
    overlay.reading(cell),
    `segment ${cell.segment}, ${segmentName(cell.segment)}`,
  ]
    .filter(Boolean)
    .join(" · ");
