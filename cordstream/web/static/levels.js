// Levels by topic: one profile's, or a segment's distribution beside the whole audience's.

import { levelColor } from "./colors.js";
import { h } from "./dom.js";
import { percent, plural } from "./format.js";
import { note } from "./parts.js";
import { state, update } from "./store.js";

const FIRST_TOPICS = 8;

const swatch = (topic, rank) =>
  h("span.swatch", { style: `background: ${levelColor(topic, rank)}` });

/** `levels` maps topics to levels. Highest first; those at the lowest level are only counted. */
export function profileChips(levels) {
  const rows = state.schema.topics.map((topic) => ({
    topic,
    rank: topic.levels.indexOf(levels[topic.name]),
  }));
  const height = ({ topic, rank }) => rank / topic.levels.length;
  const shown = rows
    .filter(({ topic, rank }) => rank || !topic.ordered)
    .sort((a, b) => height(b) - height(a));
  const chips = shown.map(({ topic, rank }) =>
    h(
      "li",
      rank >= 0 && swatch(topic, rank),
      h("bdi", topic.name),
      " ",
      h("b", topic.levels[rank] ?? "unknown"),
    ),
  );
  const rest = rows.length - shown.length;
  return h(
    "ul.chips",
    chips,
    rest > 0 && h("li.rest", `${plural(rest, "topic")} at the lowest level`),
  );
}

/** The share of users whose level is known. A topic's shares sum to it. */
const knownShare = (shares) => shares.reduce((sum, share) => sum + share, 0);

const amongKnown = (shares) => shares.map((share) => share / (knownShare(shares) || 1));

function runningSums(values) {
  const sums = [];
  for (const value of values) sums.push(value + (sums.at(-1) ?? 0));
  return sums;
}

/** How far two distributions over a topic's levels are apart, in level steps. */
function gap(topic, shares, audience) {
  const usual = amongKnown(audience);
  const differences = amongKnown(shares).map((share, rank) => share - usual[rank]);
  const parts = topic.ordered ? runningSums(differences) : differences.map((part) => part / 2);
  return parts.reduce((sum, part) => sum + Math.abs(part), 0);
}

function stack(topic, shares, whose) {
  const parts = shares.map((share, rank) => `${topic.levels[rank]} ${percent(share)}`);
  const unknown = 1 - knownShare(shares);
  const words = [...parts, ...(unknown < 0.005 ? [] : [`unknown ${percent(unknown)}`])].join(", ");
  const pieces = shares.map((share, rank) =>
    h("span", { style: `width: ${100 * share}%; background: ${levelColor(topic, rank)}` }),
  );
  return h("span.stack", { role: "img", title: `${whose}: ${words}` }, pieces);
}

/** The median of an ordered topic, or else the commonest level. */
function typicalLevel(topic, shares) {
  if (!knownShare(shares)) return "unknown";
  const rank = topic.ordered
    ? runningSums(amongKnown(shares)).findIndex((sum) => sum >= 0.5)
    : shares.indexOf(Math.max(...shares));
  return topic.levels[rank];
}

/** Highest first, as in the bars. */
export const levelKey = (topic) =>
  h(
    "div.legend.levels",
    topic.levels.map((level, rank) => h("span", swatch(topic, rank), level)).reverse(),
  );

/** The shares in words, for readers with no pointer and topics with scales of their own. */
const shareKey = (topic, shares) =>
  h(
    "div.legend.levels",
    topic.levels
      .map(
        (level, rank) =>
          shares[rank] >= 0.005 &&
          h("span", swatch(topic, rank), h("bdi", level), ` ${percent(shares[rank])}`),
      )
      .reverse(),
  );

export function distributions(segment, audience) {
  const rows = state.schema.topics
    .map((topic) => ({ topic, own: segment.levels[topic.name], all: audience[topic.name] }))
    .filter(({ own }) => own) // the schema may be a moment newer than the segments
    .map((row) => ({ ...row, gap: gap(row.topic, row.own, row.all) }))
    .sort((a, b) => b.gap - a.gap);
  const lines = (state.allTopics ? rows : rows.slice(0, FIRST_TOPICS)).map(({ topic, own, all }) =>
    h(
      "li",
      h("div.spread", h("b", h("bdi", topic.name)), h("bdi.typical", typicalLevel(topic, own))),
      h("span.stacks", stack(topic, own, "This segment"), stack(topic, all, "Everyone")),
      shareKey(topic, own),
    ),
  );
  const toggle = {
    "aria-expanded": state.allTopics,
    onclick: () => update({ allTopics: !state.allTopics }),
  };
  return h(
    "div",
    note(
      "Topics that set it apart come first. Thick bars are this segment; thin ones are everyone. " +
        "A bar is short by the share whose level is unknown.",
    ),
    h("ul.distributions", lines),
    rows.length > FIRST_TOPICS &&
      h("button.quiet", toggle, state.allTopics ? "Show fewer" : `Show all ${rows.length} topics`),
  );
}
