// This node's last quarter of an hour, and what it has rejected.

import { timeChart } from "./charts.js";
import { h } from "./dom.js";
import { age, bytes, clock, count, percent } from "./format.js";
import { card, figures, note, placeholder, table } from "./parts.js";
import { state } from "./store.js";

const LAST_REFINEMENT = {
  published: "published a model",
  unchanged: "found no change",
  pinned: "left the pinned model",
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

function rejectsCard(rejects) {
  const rows = rejects
    .toReversed()
    .map(({ at_ms, where, reason }) => [clock(at_ms), where, h("bdi.reason", reason)]);
  return card(
    "Recent rejects",
    null,
    rows.length
      ? table(["Time", "From", "Reason"], rows)
      : note("Nothing has been rejected since this node started."),
  );
}

function skipsCard({ skipped, unmatched }) {
  const reasons = Object.entries(skipped).map(([reason, events]) => [reason, count(events)]);
  const pages = unmatched.map(({ path, events }) => [h("bdi.reason", path), count(events)]);
  return (
    reasons.length > 0 &&
    card(
      "Events not counted",
      null,
      table(["Reason", "#Events"], reasons),
      pages.length > 0 && table(["Commonest pages with no topic", "#Estimate"], pages),
    )
  );
}

export function healthView() {
  const { status, health } = state;
  if (!health) return placeholder("Loading…");
  const fill = (sample) => sample.entries / (status.summary.capacity || 1);
  return [
    nodeCard(status),
    h(
      "div.trends",
      trendCard("Records a second", (sample) => sample.records_per_second),
      trendCard("Kafka lag", (sample) => sample.lag),
      trendCard("Backlog", (sample) => sample.backlog),
      trendCard("Users", (sample) => sample.users),
      trendCard("Summary fill", fill, percent, { top: 1, format: percent }),
      trendCard("Summary radius", (sample) => sample.radius),
    ),
    skipsCard(health),
    rejectsCard(health.rejects),
  ];
}
