// The first view: the map beside the segments.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { profileChips } from "./levels.js";
import { mapCard } from "./map.js";
import { card, named, note, placeholder } from "./parts.js";
import { pickingCard } from "./picking.js";
import { historyCard, segmentCard, segmentsCard } from "./segments.js";
import { live, segmentName, state } from "./store.js";

function cellCard() {
  const cell = state.map.cells[state.cell];
  if (!cell) return null;
  return card(
    "Cell",
    h("span.note", `Row ${cell.row + 1}, column ${cell.column + 1}`),
    h(
      "p.sentence",
      `About ${plural(cell.users, "user")}, nearest to `,
      named(cell.segment, segmentName(cell.segment)),
    ),
    profileChips(cell.levels),
    cell.pool_users > cell.users &&
      note(
        `These are the levels of about ${count(cell.pool_users)} users, in this and similar cells.`,
      ),
  );
}

export function noModel() {
  const example = JSON.stringify([
    { user: "u1", levels: { [state.schema.topics[0].name]: state.schema.topics[0].levels.at(-1) } },
  ]);
  return placeholder(
    "No segments yet",
    note(`Waiting for ${state.status.waiting_for ?? "the first model"}.`),
    live && [
      note("Send profiles to Kafka, or to ", h("code", "POST /v1/profiles"), ":"),
      h("pre", example),
    ],
  );
}

export function segmentsView() {
  if (!state.segments.segments.length) return noModel();
  const browsing = !state.picks;
  return h(
    "div.beside",
    h("div.column", mapCard(), browsing && h("div.history", historyCard())),
    h(
      "div.column",
      browsing ? h("div.list", segmentsCard()) : pickingCard(),
      cellCard(),
      browsing && h("div.detail", segmentCard()),
    ),
  );
}
