// Lines over time. They start from zero, so a small wobble looks small.

import { h } from "./dom.js";
import { clock, compact } from "./format.js";

/** `points` are `[time, value]` in order of time, drawn up to `top` in a box of 100 by 100. */
function line(points, top, color) {
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const path = points
    .map(([time, value]) => [(time - start) / (end - start || 1), 1 - value / top])
    .map((point) => point.map((part) => (100 * part).toFixed(2)))
    .join(" L");
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true };
  return h(
    "svg.line",
    { ...box, style: `color: ${color}` },
    h("path.area", { d: `M0,100 L${path} V100 Z` }),
    h("path.stroke", { d: `M${path}` }),
  );
}

const highest = (points) => Math.max(...points.map(([, value]) => value));

export function sparkline(points, color) {
  return h("span.sparkline", points.length > 1 && line(points, 1.1 * highest(points) || 1, color));
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value) * power;
}

export function timeChart(points, { color = "var(--accent)", top = null, format = compact } = {}) {
  if (points.length < 2) return h("p.note.unplotted", "Too few readings to draw yet.");
  top ??= roundedUp(highest(points));
  const label = `From ${format(points[0][1])} to ${format(points.at(-1)[1])}`;
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    h("div.values", h("span", format(top)), h("span", format(0))),
    line(points, top, color),
    h("div.times", h("span", clock(points[0][0])), h("span", clock(points.at(-1)[0]))),
  );
}
