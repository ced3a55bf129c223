// One user, stored or imagined: their two memberships, and why.

import { call } from "./api.js";
import { segmentColor } from "./colors.js";
import { h, submitted } from "./dom.js";
import { percent } from "./format.js";
import { profileChips } from "./levels.js";
import { badge, card, meter, named, note, placeholder, table } from "./parts.js";
import { latestOnly, state, update } from "./store.js";

const showAnswer = latestOnly("answer");

/** The tried levels, under today's topics. One that was not chosen, or is gone, is the lowest. */
const draftProfile = () =>
  state.schema.topics.map(({ name, levels }) =>
    [...levels, null].includes(shownProfile()[name]) ? shownProfile()[name] : levels[0],
  );

/** Ask the latest question again, since the model may have changed or the user may be erased. */
export function keepAnswerCurrent() {
  if (!state.question) return;
  const { user } = state.question;
  const request = user
    ? call("GET", `users/${encodeURIComponent(user)}?explain=true`)
    : call("POST", "score?explain=true", { levels: draftProfile() });
  return showAnswer(request, { title: user ?? "The tried profile" });
}

/** A stored user's levels stand in the form, to start from, for as long as the user exists. */
const shownProfile = () =>
  state.question?.user ? (state.answer?.explain?.profile ?? {}) : state.profile;

function ask(question, profile = {}) {
  update({ question, profile });
  keepAnswerCurrent();
}

function lookupCard() {
  const lookUp = ({ user }) => ask({ user });
  const input = {
    name: "user",
    required: true,
    placeholder: "User id",
    "aria-label": "User id",
    autocomplete: "off",
    autocapitalize: "off",
  };
  return card(
    "Look a user up",
    null,
    h(
      "form.controls",
      { onsubmit: submitted(lookUp) },
      h("input.grow", input),
      h("button.primary", "Look up"),
    ),
  );
}

function levelChoice(topic, chosen) {
  const levels = [...topic.levels, null];
  const onchange = (event) =>
    ask({}, { ...shownProfile(), [topic.name]: levels[event.target.selectedIndex] });
  const options = levels.map((level) =>
    h("option", { selected: level === chosen }, level ?? "(unknown)"),
  );
  return h(
    "label",
    h("bdi", topic.name),
    h(
      "select",
      { "aria-label": topic.name, class: chosen !== levels[0] && "set", onchange },
      options,
    ),
  );
}

function trialCard() {
  const levels = draftProfile();
  return card(
    "Try a profile",
    h("button", { onclick: () => ask({}) }, "Clear"),
    note("Change a level to see where such a user would go. Nothing is stored."),
    h(
      "div.profile",
      state.schema.topics.map((topic, i) => levelChoice(topic, levels[i])),
    ),
  );
}

function reasons({ distances, topics }) {
  const largest = Math.max(...topics.map(({ margin }) => Math.abs(margin))) || 1;
  const rows = topics.map(({ topic, level, margin }) => {
    const favoured = distances[margin >= 0 ? 0 : 1];
    return [
      h("span.text", h("bdi", topic), " ", h("b", level)),
      favoured ? badge(favoured.id) : "everyone",
      meter(Math.abs(margin) / largest, favoured && segmentColor(favoured.id)),
      Math.abs(margin).toFixed(2),
    ];
  });
  return [h("h3", "Why"), table(["Level", "Nearer to", "", "#By"], rows)];
}

function answerCard() {
  if (!state.answer)
    return placeholder(
      "Nobody chosen",
      note("Look a user up or try a profile, to see their two nearest segments and why."),
    );
  const { title, error, model, core, segments, explain } = state.answer;
  if (error) return placeholder(title, h("p.note", { role: "alert" }, `No membership: ${error}.`));
  const rows = explain.distances.map(({ id, name, distance }, i) => [
    named(id, name),
    distance.toFixed(2),
    meter(segments[i].weight, segmentColor(id)),
    h("b", percent(segments[i].weight)),
  ]);
  return card(
    title,
    h(
      "span.note",
      rows.length > 0 &&
        h("span.tag", { class: core && "good" }, core ? "core member" : "outside the core"),
      ` model ${model}`,
    ),
    rows.length
      ? [table(["Segment", "#Distance", "", "#Weight"], rows), reasons(explain)]
      : note(model ? "No segment: every level is unknown." : "No segment: there is no model yet."),
    h("h3", "Profile"),
    profileChips(explain.profile),
  );
}

export const userView = () =>
  h(
    "div.user",
    lookupCard(),
    h("div.answer", { "aria-live": "polite" }, answerCard()),
    trialCard(),
  );
