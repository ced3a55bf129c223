// This node's last quarter of an hour, and what it has rejected.

import { timeChart } from "./charts.js";
import { h } from "./dom.js";
import { age, bytes, clock, count, percent } from "./format.js";
import { nextRefinement } from "./models.js";
import { card, figures, note, placeholder, table } from "./parts.js";
import { state } from "./store.js";

const LAST_REFINEMENT = {
  published: "published a model",
  unchanged: "found no change",
  pinned: "was held back by the pin",
};

const OUTCOMES = {
  accepted: "counted",
  stale: "repeated, or older than what is stored",
  erased: "erasures",
  suppressed: "from suppressed users",
  expired: "expired",
  forwarded: "passed to another worker",
  credited: "outcomes of campaigns",
  rejected: "rejected",
};

function nodeCard(status) {
  const refined = status.refined_ms > 0;
  return card(
    "This node",
    refined &&
      h("span.note", `The last refinement ${LAST_REFINEMENT[status.verdict] ?? "has ended"}`),
    figures([
      ["Role", status.leader ? "leading worker" : status.role],
      ["Kafka", status.kafka],
      status.model > 0 && ["Model age", age(status.model_ms)],
      refined && ["Refined", `${age(status.refined_ms)} ago`],
      refined && ["Next refinement", nextRefinement()],
      status.model > 0 && ["Drift in cost", percent(status.drift, 1)],
      ["State", bytes(status.state_bytes)],
      ["Disk free", bytes(status.disk_free_bytes)],
      status.expiry_paused && ["Expiry", h("span.tag.bad", "paused by a clock jump")],
    ]),
  );
}

function trendCard(title, read, format = count, scale = {}) {
  const points = state.health.samples.map((sample) => [sample.at_ms, read(sample)]);
  return card(
    title,
    points.length > 0 && h("b.reading", format(points.at(-1)[1])),
    timeChart(points, scale),
  );
}

function rejectsCard({ rejects, outcomes }) {
  const rows = rejects
    .toReversed()
    .map((reject) => [
      [
        h("bdi.text", reject.reason),
        note(h("span.text", `Last at ${clock(reject.at_ms)}, from ${reject.where}`)),
      ],
      count(reject.count),
    ]);
  return card(
    "Recent rejects",
    rows.length > 0 && h("b.reading", `${count(outcomes.rejected)} in all`),
    rows.length
      ? table(["Reason", "#Times"], rows)
      : note("Nothing has been rejected since this node started."),
  );
}

function inputCard({ outcomes, skipped }) {
  const known = Object.entries(OUTCOMES).map(([outcome, words]) => [words, outcomes[outcome]]);
  const all = [...known, ...Object.entries(skipped)].filter(([, records]) => records);
  const total = all.reduce((sum, [, records]) => sum + records, 0);
  const rows = all.map(([words, records]) => [
    h("span.text", words),
    count(records),
    percent(records / total, 1),
  ]);
  return card(
    "What became of the input",
    h("span.note", "Since this node started"),
    rows.length ? table(["Outcome", "#Records", "#Share"], rows) : note("It has taken none."),
  );
}

function unmatchedCard({ unmatched }) {
  const rows = unmatched.map(({ path, events }) => [h("bdi.text", path), count(events)]);
  return card(
    "Pages with no topic",
    null,
    rows.length ? table(["The commonest", "#Events, about"], rows) : note("There have been none."),
  );
}

export function healthView() {
  const { status, health } = state;
  if (!health) return placeholder("Loading…");
  const fill = (sample) => sample.entries / (status.summary.capacity || 1);
  return [
    Object.entries(health.audience_problems).map(([id, why]) =>
      h("div.banner.bad", `The audience ${id} is broken, since ${why}.`),
    ),
    nodeCard(status),
    h("div.halves", inputCard(health), unmatchedCard(health)),
    rejectsCard(health),
    h(
      "div.trends",
      trendCard("Records a second", (sample) => sample.records_per_second),
      trendCard("Rejected a second", (sample) => sample.rejected_per_second, count, {
        color: "var(--bad)",
      }),
      trendCard("Kafka lag", (sample) => sample.lag),
      trendCard("Backlog", (sample) => sample.backlog),
      trendCard("Users", (sample) => sample.users),
      trendCard("Summary fill", fill, percent, { top: 1, format: percent }),
      trendCard("Summary radius", (sample) => sample.radius),
    ),
  ];
}
