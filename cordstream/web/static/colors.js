// Colours that depend on data. The rest are in theme.css.

// Lightness rises all the way, so the ramp also reads without colour vision.
const RAMP = ["#171d3f", "#26457a", "#22768f", "#35a68f", "#9bd07f", "#fbf0a6"];

export const RAMP_GRADIENT = `linear-gradient(to right in oklab, ${RAMP.join(", ")})`;

/** From dark at 0 to bright at 1. */
export function ramp(value) {
  const place = Math.min(Math.max(value, 0), 1) * (RAMP.length - 1);
  const low = Math.min(Math.floor(place), RAMP.length - 2);
  return `color-mix(in oklab, ${RAMP[low]}, ${RAMP[low + 1]} ${Math.round(100 * (place - low))}%)`;
}

/** A segment keeps its colour for life. Steps of the golden angle keep near ids apart. */
export const segmentColor = (id) =>
  `oklch(${[80, 73, 86][id % 3]}% 0.125 ${(id * 137.5 + 115) % 360})`;

/** Deeper for a higher level. The levels of an unordered topic differ in hue instead. */
export function levelColor(topic, rank) {
  if (!topic.ordered) return segmentColor(rank + 1);
  const depth = Math.round((100 * rank) / Math.max(topic.levels.length - 1, 1));
  return `color-mix(in oklab, var(--level-low), var(--level-high) ${depth}%)`;
}
