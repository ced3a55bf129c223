// Picking centroids on the map: pick, preview, then apply or discard.

import { call } from "./api.js";
import { comparisonView } from "./comparison.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { action, card, note } from "./parts.js";
import { act, command, refresh, state, update } from "./store.js";

function previewPicks() {
  const body = { cells: state.picks, edition: state.map.edition };
  act("Previewing", async () => ({ preview: await call("POST", "map/preview", body) }));
}

function stopPicking() {
  update({ picks: null, preview: null, cell: null });
  refresh(true);
}

/** The daemon refuses a preview that is out of date. The picks then stay, for a new one. */
async function applyPicks() {
  const [{ picks, preview }, before] = [state, state.status.model];
  await command("Applying", ["POST", "map/apply", { cells: picks, preview: preview.preview }], {
    happened: () => state.status.control === "picked" && state.status.model > before,
    done: () => `Model ${state.status.model} is in use.`,
  });
  if (state.notice) state.notice.failed ? update({ preview: null }) : stopPicking();
}

export function pickingCard() {
  const { picks, preview } = state;
  const next = preview
    ? action("Apply", applyPicks, { class: "primary" })
    : action("Preview", previewPicks, { class: "primary", disabled: !picks.length });
  return card(
    `${plural(picks.length, "centroid")} picked`,
    h("div.controls", next, action("Discard", stopPicking)),
    note(
      preview
        ? "Nothing has changed yet. Applying publishes these segments, and holds them until you unpin."
        : "Choose a cell in each bright area that should be a segment. Choose it again to drop it.",
    ),
    preview && comparisonView(preview),
  );
}
