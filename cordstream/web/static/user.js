// One user, stored or imagined: their two memberships, and why.

import { call } from "./api.js";
import { segmentColor } from "./colors.js";
import { h, submitted } from "./dom.js";
import { percent } from "./format.js";
import { profileChips } from "./levels.js";
import { card, meter, named, note, placeholder, table } from "./parts.js";
import { state, update } from "./store.js";

let questions = 0;

const draftProfile = () => state.profile ?? state.schema.topics.map((topic) => topic.levels[0]);

/** Only the latest question's answer is shown, in whatever order they return. */
async function ask(title, ...request) {
  const turn = ++questions;
  try {
    const answer = await call(...request);
    const profile = state.schema.topics.map((topic) => answer.explain.profile[topic.name]);
    if (turn === questions) update({ answer: { title, ...answer }, profile });
  } catch (error) {
    if (turn === questions) update({ answer: { title, error: error.message } });
  }
}

function lookupCard() {
  const lookUp = ({ user }) => ask(user, "GET", `users/${encodeURIComponent(user)}?explain=true`);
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

function tryProfile(levels) {
  update({ profile: levels });
  ask("The tried profile", "POST", "score?explain=true", { levels });
}

function levelChoice(topic, index) {
  const [levels, chosen] = [[...topic.levels, null], draftProfile()[index]];
  const onchange = (event) =>
    tryProfile(draftProfile().with(index, levels[event.target.selectedIndex]));
  const options = levels.map((level) =>
    h("option", { selected: level === chosen }, level ?? "(unknown)"),
  );
  return h(
    "label",
    h("bdi", { title: topic.name }, topic.name),
    h(
      "select",
      { "aria-label": topic.name, class: chosen !== levels[0] && "set", onchange },
      options,
    ),
  );
}

function trialCard() {
  const clear = () => tryProfile(state.schema.topics.map((topic) => topic.levels[0]));
  return card(
    "Try a profile",
    h("button", { onclick: clear }, "Clear"),
    note("Change a level to see where such a user would go. Nothing is stored."),
    h("div.profile", state.schema.topics.map(levelChoice)),
  );
}

function reasons({ distances, topics }) {
  const largest = Math.max(...topics.map(({ margin }) => Math.abs(margin))) || 1;
  const rows = topics.map(({ topic, level, margin }) => {
    const favoured = distances[margin >= 0 ? 0 : 1];
    return [
      [h("bdi", topic), " ", h("b", level)],
      favoured ? `segment ${favoured.id}` : "everyone",
      meter(Math.abs(margin) / largest, favoured && segmentColor(favoured.id)),
      Math.abs(margin).toFixed(2),
    ];
  });
  return [h("h3", "Why"), table(["Level", "Is nearer to", "", "#By"], rows)];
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
