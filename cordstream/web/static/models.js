// The kept models: compare one with the model in use, roll back to it, pin and unpin.

import { call } from "./api.js";
import { noModel } from "./audience.js";
import { comparisonView } from "./comparison.js";
import { h } from "./dom.js";
import { age, moment } from "./format.js";
import { lineageList } from "./lineage.js";
import { card, note, table } from "./parts.js";
import { act, command, live, state, update } from "./store.js";

const action = (label, onclick, props) =>
  h("button", { disabled: Boolean(state.busy), onclick, ...props }, label);

function pinModel(version) {
  const describe = ({ model }) =>
    model === version
      ? `Model ${model} is pinned.`
      : `Model ${version} is back in use as model ${model}, and pinned.`;
  command("Pinning", ["POST", `models/${version}/pin`], describe, { comparison: null });
}

function compareModel(version) {
  act("Comparing", async () => ({ comparison: await call("GET", `models/${version}/comparison`) }));
}

/** Shown on every view while an operator, and not refinement, decides the segments. */
export function pinBanner() {
  const text = {
    picked:
      "These segments grew from picked cells. They follow the data, but their number is held.",
    pinned: "The model is pinned. It does not follow the data.",
  }[state.status.control];
  const unpin = () =>
    command("Unpinning", ["DELETE", "pin"], () => "Refinement decides the segments again.");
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
      "Rolling back publishes it under a new number, and pins it. Its shares and cost date from when it was made.",
    ),
    comparisonView(other),
  );
}

export function modelsView() {
  const { models, lineage } = state.models;
  if (!models.length) return noModel();
  const refine = () =>
    command("Refining", ["POST", "refine"], ({ model }) => `Refined: model ${model} is in use.`);
  const kept = card(
    "Kept models",
    live && action("Refine now", refine),
    note("Cost is the mean distance from a user to their segment. Lower is tighter."),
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
