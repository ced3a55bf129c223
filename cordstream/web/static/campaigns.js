// The campaigns, and how each segment and audience has responded to the chosen one.

import { h } from "./dom.js";
import { count, percent, times } from "./format.js";
import { card, figures, named, note, placeholder, table } from "./parts.js";
import { refresh, state, update } from "./store.js";

const clickRate = (rate) => (rate === null ? "none" : percent(rate, 2));

export function campaignChoice() {
  const { campaigns, campaign } = state;
  const onchange = (event) => {
    update({ campaignId: campaigns[event.target.selectedIndex].id });
    refresh();
  };
  const chosen = state.campaignId ?? campaign.id;
  const options = campaigns.map(({ id }) => h("option", { selected: id === chosen }, id));
  return h("select", { "aria-label": "Campaign", onchange }, options);
}

/** A target's interval as a bar, across a line at the campaign's own rate. */
function intervalBar({ rate, low, high, finding }, whole, top) {
  const at = (value) => `${(100 * Math.min(value / top, 1)).toFixed(1)}%`;
  return h(
    "span.interval",
    { class: finding, "aria-hidden": true },
    h("span.usual", { style: `left: ${at(whole)}` }),
    h("span.range", { style: `left: ${at(low)}; right: calc(100% - ${at(high)})` }),
    h("span.point", { style: `left: ${at(rate)}` }),
  );
}

function responseRow(target, whole, top) {
  const { id, name, impressions, rate, low, high, lift, finding } = target;
  const label = name ?? `${id}, which has ended`;
  const mood = { above: "good", below: "bad" }[finding];
  return [
    [
      typeof id === "number" ? named(id, label) : h("bdi.text", label),
      note(`${clickRate(rate)} of ${count(impressions)} impressions`),
    ],
    lift !== null && [
      intervalBar(target, whole, top),
      note(`${times(low / whole)} to ${times(high / whole)}`),
    ],
    lift === null ? h("span.note", "too few") : h("span.tag.lift", { class: mood }, times(lift)),
  ];
}

function responsesCard(title, noun, targets) {
  const { rate, segments, audiences } = state.campaign;
  const sound = [...segments, ...audiences].filter(({ lift }) => lift !== null);
  const top = Math.max(2 * rate, ...sound.map(({ high }) => high));
  const rows = targets.map((target) => responseRow(target, rate, top));
  return rows.length > 0 && card(title, null, table([noun, "95% interval", "#Lift"], rows));
}

export function campaignsView() {
  const { campaigns, campaign } = state;
  if (!campaigns) return placeholder("Loading…");
  if (!campaign)
    return placeholder(
      "No campaigns yet",
      note("Send impressions and clicks to Kafka, or to ", h("code", "POST /v1/outcomes"), ":"),
      h("pre", '[{"user": "u1", "campaign": "boots", "kind": "impression"}]'),
    );
  const onMap = { href: "#segments", onclick: () => update({ overlay: "campaigns" }) };
  return [
    card(
      "Totals",
      h("div.controls", campaignChoice(), h("a", onMap, "Show on the map")),
      figures([
        ["Impressions", count(campaign.impressions)],
        ["Clicks", count(campaign.clicks)],
        ["Conversions", count(campaign.conversions)],
        ["Click rate", clickRate(campaign.rate)],
        ["95% interval", `${clickRate(campaign.low)} to ${clickRate(campaign.high)}`],
      ]),
      note(
        "Lift is a click rate over the campaign's. It is coloured only where chance is unlikely " +
          "to explain it. It says who responds, not that the ad caused anything.",
      ),
    ),
    h(
      "div.halves",
      responsesCard("Lift by segment", "Segment", campaign.segments),
      responsesCard("Lift by audience", "Audience", campaign.audiences),
    ),
  ];
}
