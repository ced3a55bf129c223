// Another model's segments against those in use: a preview of picks, or a kept model.

import { h } from "./dom.js";
import { count, percent } from "./format.js";
import { figures, named, table } from "./parts.js";
import { segmentName, state } from "./store.js";

export function comparisonView(other) {
  const now = new Map(
    state.segments.segments.map((segment) => [segment.id, percent(segment.share, 1)]),
  );
  const kept = other.segments.map(({ id, name, share }) => [
    named(id, name),
    now.get(id) ?? h("span.tag.good", "new"),
    percent(share, 1),
  ]);
  const ended = other.removed.map((id) => [
    named(id, segmentName(id)),
    now.get(id),
    h("span.tag.bad", "ends"),
  ]);
  return h(
    "div.comparison",
    figures([
      ["Users who would move", `${count(other.moved_users)} (${percent(other.moved_share, 1)})`],
      ["Segments", `${now.size} → ${other.segments.length}`],
      ["Cost", `${state.segments.cost.toFixed(3)} → ${other.cost.toFixed(3)}`],
    ]),
    table(["Segment", "#In use", "#This model"], [...kept, ...ended]),
  );
}
