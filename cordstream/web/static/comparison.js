// Another model's segments against those in use: a preview of picks, or a kept model.

import { h } from "./dom.js";
import { people, percent } from "./format.js";
import { figures, named, note, table } from "./parts.js";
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
  const moved = `${people(other.moved_users, other.estimated)} (${percent(other.moved_share, 1)})`;
  return h(
    "div.comparison",
    other.against === state.segments.model
      ? figures([
          ["Users who would move", moved],
          ["Segments", `${now.size} → ${other.segments.length}`],
          ["Cost today", `${other.cost_in_use.toFixed(3)} → ${other.cost.toFixed(3)}`],
        ])
      : note(`Model ${state.segments.model} has come since these were compared.`),
    table(["Segment", "#In use", "#This model"], [...kept, ...ended]),
  );
}
