// The kept models: compare one with the model in use, roll back to it, pin and unpin.

import { call } from "./api.js";
import { comparisonView } from "./comparison.js";
import { h, reveal } from "./dom.js";
import { age, duration, moment } from "./format.js";
import { lineageList } from "./lineage.js";
import { noModel } from "./overview.js";
import { action, card, note, table } from "./parts.js";
import { act, command, live, state, update } from "./store.js";

const RECOMPARE_MS = 30_000;
let comparedAt = 0;

function pinModel(version) {
  const before = state.status.model;
  const isPin = version === before;
  command(isPin ? "Pinning" : "Rolling back", ["POST", `models/${version}/pin`], {
    happened: () => state.status.control === "pinned" && (isPin || state.status.model > before),
    done: () =>
      state.status.model === version
        ? `Model ${version} is pinned.`
        : `Model ${version} is back in use as model ${state.status.model}, and pinned.`,
    changes: { comparison: null },
  });
}

function fetchComparison(version) {
  comparedAt = Date.now();
  return call("GET", `models/${version}/comparison`);
}

async function compareModel(version) {
  await act("Comparing", async () => ({ comparison: await fetchComparison(version) }));
  reveal(".card:has(.comparison) > header");
}

export async function keepComparisonCurrent() {
  const shown = state.comparison;
  if (!shown || state.busy) return;
  if (shown.against === state.status.model && Date.now() < comparedAt + RECOMPARE_MS) return;
  const changes = await fetchComparison(shown.model).then(
    (comparison) => ({ comparison }),
    ({ message }) => ({
      comparison: null,
      notice: { failed: true, text: `Comparing failed: ${message}.` },
    }),
  );
  if (state.comparison === shown) update(changes);
}

export function nextRefinement() {
  const { refined_ms, refine_every_s } = state.status;
  const waitS = refine_every_s - (Date.now() - refined_ms) / 1000;
  return waitS >= 1 ? `in ${duration(waitS)}` : "now";
}

function unpin() {
  command("Unpinning", ["DELETE", "pin"], {
    happened: () => state.status.control === "automatic",
    done: () => `Refinement decides the segments again. The next is due ${nextRefinement()}.`,
  });
}

function refineNow() {
  const { refined_ms, model } = state.status;
  command("Refining", ["POST", "refine"], {
    happened: () => state.status.refined_ms > refined_ms,
    done: () => {
      if (state.status.control === "pinned") return "The pin held the refinement back.";
      if (state.status.model === model) return `Nothing needed to change: model ${model} stays.`;
      return `Refined: model ${state.status.model} is in use.`;
    },
  });
}

/** Shown on every view while an operator, and not refinement, decides the segments. */
export function pinBanner() {
  const { control, verdict, refined_ms } = state.status;
  const held =
    live && verdict === "pinned" ? ` It held back a refinement ${age(refined_ms)} ago.` : "";
  const text = {
    picked:
      "These segments grew from picked cells. They follow the data, but their number is held.",
    pinned: `The model is pinned, and does not follow the data.${held}`,
  }[control];
  return text && h("div.banner", h("span", text), live && action("Unpin", unpin));
}

function modelRow({ model, created_ms, segments, cost }) {
  const inUse = model === state.models.model;
  const button = inUse
    ? state.status.control !== "pinned" && action("Pin", () => pinModel(model), { key: model })
    : action("Compare", () => compareModel(model), {
        key: model,
        "aria-label": `Compare model ${model}`,
      });
  const title = [h("b", model), " ", inUse && h("span.tag.good", "in use")];
  return [
    title,
    h("span", { title: moment(created_ms) }, live ? `${age(created_ms)} ago` : moment(created_ms)),
    segments,
    cost.toFixed(3),
    live && button,
  ];
}

function comparisonCard(other) {
  return card(
    `Model ${other.model} against the one in use`,
    h(
      "div.controls",
      action("Roll back", () => pinModel(other.model), { class: "primary" }),
      action("Close", () => update({ comparison: null })),
    ),
    note(
      "Rolling back publishes it under a new number, and pins it. Both are measured on today's users.",
    ),
    comparisonView(other),
  );
}

export function modelsView() {
  const { models, lineage } = state.models;
  if (!models.length) return noModel();
  const kept = card(
    "Kept models",
    live && action("Refine now", refineNow),
    note(
      "Cost is the mean distance from a user to their segment, when the model was made. Lower is tighter.",
      live && ` The next refinement is due ${nextRefinement()}.`,
    ),
    table(["Model", "Published", "#Segments", "#Cost", "#"], models.map(modelRow)),
  );
  return h(
    "div.halves.models",
    kept,
    state.comparison
      ? comparisonCard(state.comparison)
      : card("Lineage", null, lineageList(lineage, 30)),
  );
}
