// What the audience in the form would reach, whom it overlaps, and how good a lookalike it is.

import { editBrief } from "./brief.js";
import { segmentColor } from "./colors.js";
import { h } from "./dom.js";
import { count, people, percent, times } from "./format.js";
import { card, figures, meter, named, note, table } from "./parts.js";
import { state } from "./store.js";

const MOST_OVERLAPS = 8;

/** Each reach is a column as tall as its lift, and a button that chooses it. */
function liftCurve(lifts) {
  const highest = Math.max(1, ...lifts.map(({ lift }) => lift));
  const columns = lifts.map(({ reach, lift }) => {
    const share = `${Number((100 * reach).toPrecision(2))}%`;
    const props = {
      "aria-label": `Reach ${share}, lift ${times(lift)}`,
      "aria-pressed": reach === state.brief.reach,
      onclick: () => editBrief({ reach }),
    };
    const bar = h("span.bar", { style: `height: ${(90 * lift) / highest}px` });
    return h("button", props, h("b", times(lift)), bar, share);
  });
  return h("div.lifts", { role: "group", "aria-label": "Reach" }, columns);
}

function lookalikeReport({ seeds, seeds_found, auc, volume_auc, warning, topics, lifts }) {
  return [
    warning && h("p.banner.bad", warning),
    h("h3", "Choose a reach"),
    note("Lift is how many times more seeds a reach holds than chance would, on seeds held out."),
    liftCurve(lifts),
    figures([
      ["Seeds found", `${count(seeds_found)} of ${count(seeds)}`],
      ["AUC", auc.toFixed(2)],
      ["By volume alone", volume_auc.toFixed(2)],
    ]),
    table(
      ["What matters", "#Weight"],
      topics.map(({ topic, weight, best_level }) => [
        h("span.text", h("bdi", topic), " ", h("b", best_level)),
        percent(weight),
      ]),
    ),
  ];
}

function overlaps(title, all, whole, estimated) {
  const rows = all.slice(0, MOST_OVERLAPS).map(({ id, name, users }) => {
    const isSegment = typeof id === "number";
    return [
      isSegment ? named(id, name) : h("bdi.text", name),
      meter(users / whole, isSegment ? segmentColor(id) : undefined),
      people(users, estimated),
      percent(users / whole),
    ];
  });
  return [
    rows.length > 0 && table([title, "", "#Shared", "#Of this"], rows),
    all.length > rows.length && note(`The largest ${rows.length} of ${all.length}.`),
  ];
}

function estimateBody({ error, users, low, high, everyone, segments, audiences, lookalike }) {
  if (error) return h("p.banner.bad", { role: "alert" }, error);
  const estimated = low < high;
  return [
    figures([
      ["Users", people(users, estimated)],
      estimated && ["95% interval", `${count(low)} to ${count(high)}`],
      ["Of everyone", percent(users / (everyone || 1), 1)],
    ]),
    lookalike && lookalikeReport(lookalike),
    overlaps("Segment", segments, users, estimated),
    overlaps("Audience", audiences, users, estimated),
  ];
}

export function estimateCard() {
  const { estimate, brief } = state;
  if (!estimate) return card("Reach", null, note("It appears as you define an audience."));
  const outdated = ["kind", "rule", "seeds", "reach"].some(
    (key) => estimate.brief[key] !== brief[key],
  );
  return card(
    "Reach",
    outdated && h("span.note", "Estimating…"),
    h("div.column", { "aria-busy": outdated }, estimateBody(estimate)),
  );
}
