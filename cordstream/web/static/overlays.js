// What the map's colours stand for. An overlay gives each cell a fill and a reading, and a legend.

import { levelColor, RAMP_GRADIENT, ramp, segmentColor } from "./colors.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { levelKey } from "./levels.js";
import { segmentName, state } from "./store.js";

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
    help: "How many users are nearest to each cell, on a square-root scale.",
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
  const level = (cell) => cell.levels?.[topic.name];
  const color = (cell) =>
    topic.ordered
      ? ramp(cell.mean_ranks[index] / (topic.levels.length - 1))
      : levelColor(topic, topic.levels.indexOf(level(cell)));
  return {
    fill: (cell) => (cell.levels ? color(cell) : "var(--withheld)"),
    reading: (cell) => (cell.levels ? `${topic.name}: ${level(cell)}` : "too few users to show"),
    legend: topic.ordered ? rampLegend(topic.levels[0], topic.levels.at(-1)) : levelKey(topic),
    help: `Each cell's ${topic.ordered ? "mean" : "commonest"} level. Grey cells have too few users to show.`,
  };
}

export const OVERLAYS = {
  similarity: { title: "Similarity", of: similarityOverlay },
  users: { title: "Users", of: usersOverlay },
  segments: { title: "Segments", of: segmentsOverlay },
  topic: { title: "Topic", of: topicOverlay },
};

export const describeCell = (cell, overlay) =>
  [
    `Row ${cell.row + 1}, column ${cell.column + 1}`,
    `${count(cell.users)} users`,
    overlay.reading(cell),
    `segment ${cell.segment}, ${segmentName(cell.segment)}`,
  ]
    .filter(Boolean)
    .join(" · ");
