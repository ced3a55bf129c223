// The list of segments, and the chosen one in detail.

import { sparkline, timeChart } from "./charts.js";
import { segmentColor } from "./colors.js";
import { h, reveal, submitted } from "./dom.js";
import { people, percent } from "./format.js";
import { distributions } from "./levels.js";
import { lineageList } from "./lineage.js";
import { card, figures, meter, named, note } from "./parts.js";
import { command, live, segmentName, state, update } from "./store.js";

const LEAST_DESCRIBED = 10;

const bySize = () => state.segments.segments.toSorted((a, b) => b.users - a.users || a.id - b.id);

/** The reader's choice while that segment lives; else the largest. */
function chosenSegment() {
  return state.segments.segments.find((segment) => segment.id === state.segment) ?? bySize()[0];
}

/** Its counted size at each kept refinement since it appeared. */
function sizesOf(id) {
  const all = state.models.sizes.map((sizes) => [sizes.at_ms, sizes.users[id] ?? 0]);
  return all.slice(all.findIndex(([, users]) => users));
}

export function segmentsCard() {
  const [largest, chosen] = [bySize()[0].share || 1, chosenSegment()];
  const trends = state.models.sizes.length > 1;
  // In order of id, so that no row moves under the pointer as sizes change.
  const rows = state.segments.segments.map((segment) => {
    const { id, name, share, users } = segment;
    const onclick = () =>
      update({ segment: state.segment === id ? null : id, cell: null, renaming: false });
    return h(
      "button.segment",
      { key: id, "aria-pressed": segment === chosen, onclick },
      named(id, name),
      trends && sparkline(sizesOf(id), segmentColor(id)),
      meter(share / largest, segmentColor(id)),
      h("span.number.users", people(users, state.segments.estimated)),
      h("span.number.share", percent(share, 1)),
    );
  });
  return card(
    "Segments",
    h("span.note", "By each user's nearest segment"),
    h("div.segments", rows),
  );
}

const focusRename = () => reveal("button.rename");

async function rename(id, before, typed) {
  if (typed === before) return cancelRenaming();
  await command("Renaming", ["PUT", `segments/${id}/name`, { name: typed.trim() || null }], {
    happened: () => segmentName(id) !== before,
    done: () => `Segment ${id} is now “${segmentName(id)}”.`,
    changes: { renaming: false },
  });
  focusRename();
}

function cancelRenaming() {
  update({ renaming: false });
  focusRename();
}

function nameForm({ id, name }) {
  const input = {
    name: "name",
    defaultValue: name,
    autocomplete: "off",
    onkeydown: (event) => {
      if (event.key === "Escape") cancelRenaming();
    },
    placeholder: "Leave empty for the automatic name",
    "aria-label": "Segment name",
  };
  return h(
    "form.controls.grow",
    { key: id, onsubmit: submitted((fields) => rename(id, name, fields.name)) },
    h("input.grow", input),
    h("button.primary", "Save"),
    h("button", { type: "button", onclick: cancelRenaming }, "Cancel"),
  );
}

function nameHeading({ id, name }) {
  const onclick = () => {
    update({ renaming: true, segment: id });
    /** @type {HTMLInputElement} */ (document.querySelector("input[name=name]")).select();
  };
  return [h("h2", named(id, name)), live && h("button.rename", { onclick }, "Rename")];
}

export function segmentCard() {
  const [segment, { estimated, audience }] = [chosenSegment(), state.segments];
  const renaming = state.renaming && state.segment === segment.id;
  return h(
    "section.card",
    { "aria-label": "Chosen segment" },
    h("header", renaming ? nameForm(segment) : nameHeading(segment)),
    figures([
      ["Users", people(segment.users, estimated)],
      ["Reached by ads", people(segment.reach, estimated)],
      ["Of everyone", percent(segment.share, 1)],
      ["In its core", `≈ ${percent(segment.core_share)}`],
    ]),
    segment.users < LEAST_DESCRIBED
      ? note("It has too few users to describe.")
      : distributions(segment, audience),
  );
}

export function historyCard() {
  const { id } = chosenSegment();
  const events = state.models.lineage.filter((event) => [event.segment, event.other].includes(id));
  const sizes = sizesOf(id);
  return card(
    `History of segment ${id}`,
    sizes.length > 1 && h("span.note", "Users over time"),
    sizes.length > 1 && timeChart(sizes, { color: segmentColor(id) }),
    lineageList(events, 5),
  );
}
