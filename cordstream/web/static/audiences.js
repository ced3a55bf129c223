// The saved audiences, beside the form that defines one.

import { briefCard, editBrief } from "./brief.js";
import { h } from "./dom.js";
import { estimateCard } from "./estimate.js";
import { count, people, percent, plural } from "./format.js";
import { action, card, note, placeholder } from "./parts.js";
import { act, command, state, update } from "./store.js";

function copyKeyValue(text) {
  act("Copying", async () => {
    if (!navigator.clipboard) throw new Error("browsers allow it only over TLS; select the text");
    await navigator.clipboard.writeText(text);
    return { notice: { text: `Copied ${text}.` } };
  });
}

function deleteAudience(id) {
  command("Deleting", ["DELETE", `audiences/${id}`], {
    happened: () => !state.audiences.audiences.some((audience) => audience.id === id),
    done: () => `The audience ${id} is deleted.`,
    changes: { deleting: null },
  });
}

function audienceButtons({ id, name, rule, iab }) {
  if (state.deleting === id)
    return [
      action("Keep", () => update({ deleting: null })),
      action("Delete for good", () => deleteAudience(id), { class: "bad" }),
    ];
  return [
    action("Copy", () => copyKeyValue(`cs_aud=${id}`)),
    rule && action("Edit", () => editBrief({ kind: "rule", rule, id, name, iab, edits: id })),
    action("Delete", () => update({ deleting: id })),
  ];
}

function savedAudience(audience) {
  const { id, name, users, counted, served, rule, lookalike, problem } = audience;
  const trouble = [
    problem && `Part of it is unknown, since ${problem}.`,
    !served && `It is not served, having under ${count(state.audiences.min_users)} users.`,
    lookalike?.warning,
  ];
  const definition =
    rule ?? `The ${percent(lookalike.reach, 1)} most like ${plural(lookalike.seeds_found, "seed")}`;
  return h(
    "li",
    { key: id, "aria-label": id },
    h("div.spread", h("h3", h("bdi", name)), h("b.users", people(users, !counted))),
    note(h("bdi", definition)),
    trouble.map((text) => text && h("p.banner.bad", text)),
    h("div.spread", h("code", `cs_aud=${id}`), h("div.controls", audienceButtons(audience))),
  );
}

export function audiencesView() {
  if (!state.audiences) return placeholder("Loading…");
  const { audiences } = state.audiences;
  const saved = card(
    "Saved audiences",
    h("span.note", "Users, and the key-value for a line item"),
    audiences.length
      ? h("ul.audiences", audiences.map(savedAudience))
      : note("There are none yet."),
  );
  return h("div.selling", briefCard(), estimateCard(), saved);
}
