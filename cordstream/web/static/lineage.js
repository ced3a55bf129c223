// How segments began and ended, latest first.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { badge, named, note } from "./parts.js";

const VERBS = {
  birth: "appeared",
  split: "split from",
  merge: "merged into",
  retirement: "retired",
  return: "returned",
};

export function lineageList(events, most) {
  if (!events.length) return note("No changes are on record.");
  const lines = events
    .slice(-most)
    .reverse()
    .map((event) =>
      h(
        "li",
        named(event.segment, event.name),
        h("span.verb", VERBS[event.kind], " ", event.other != null && badge(event.other)),
        h("span.when", { title: moment(event.at_ms) }, `model ${event.model}`),
      ),
    );
  return h(
    "div",
    h("ul.lineage", lines),
    events.length > most && note(`The latest ${most} of ${events.length}.`),
  );
}
