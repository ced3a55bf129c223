// Picking centroids on the map: pick, preview, then apply or discard.

import { call } from "./api.js";
import { comparisonView } from "./comparison.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { card, note } from "./parts.js";
import { act, command, state, update } from "./store.js";

const NOT_PICKING = { picks: null, preview: null };

function previewPicks() {
  act("Previewing", async () => ({
    preview: await call("POST", "map/preview", { cells: state.picks }),
  }));
}

function applyPicks() {
  const request = ["POST", "map/apply", { cells: state.picks }];
  command("Applying", request, ({ model }) => `Model ${model} is in use.`, {
    ...NOT_PICKING,
    cell: null,
  });
}

export function pickingCard() {
  const { picks, preview } = state;
  const busy = Boolean(state.busy);
  const next = preview
    ? h("button.primary", { disabled: busy, onclick: applyPicks }, "Apply")
    : h("button.primary", { disabled: busy || !picks.length, onclick: previewPicks }, "Preview");
  return card(
    `${plural(picks.length, "centroid")} picked`,
    h(
      "div.controls",
      next,
      h("button", { disabled: busy, onclick: () => update(NOT_PICKING) }, "Discard"),
    ),
    note(
      preview
        ? "Nothing has changed yet. Applying publishes these segments, and holds them until you unpin."
        : "Choose a cell in each bright area that should be a segment. Choose it again to drop it.",
    ),
    preview && comparisonView(preview),
  );
}
