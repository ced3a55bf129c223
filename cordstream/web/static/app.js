// The frame around the views: navigation, the connection's state, the token, and polling.

import { token } from "./api.js";
import { audiencesView } from "./audiences.js";
import { keepEstimateCurrent } from "./brief.js";
import { campaignsView } from "./campaigns.js";
import { h, keepingFocus, patch } from "./dom.js";
import { age, moment, plural } from "./format.js";
import { healthView } from "./health.js";
import { keepComparisonCurrent, modelsView, pinBanner } from "./models.js";
import { segmentsView } from "./overview.js";
import { note, placeholder } from "./parts.js";
import { live, onChange, refresh, state, update } from "./store.js";
import { forgetToken, tokenForm } from "./tokens.js";
import { keepAnswerCurrent, userView } from "./user.js";

const POLL_MS = 2000;

/** After each refresh, `keepCurrent` renews what the reader has asked for on that view. */
const VIEWS = [
  { title: "Segments", draw: segmentsView, inReport: true },
  { title: "Audiences", draw: audiencesView, keepCurrent: keepEstimateCurrent },
  { title: "Campaigns", draw: campaignsView },
  { title: "Models", draw: modelsView, keepCurrent: keepComparisonCurrent, inReport: true },
  { title: "User", draw: userView, keepCurrent: keepAnswerCurrent },
  { title: "Health", draw: healthView },
].filter((view) => live || view.inReport);

const viewNamed = (name) => VIEWS.find((view) => view.title.toLowerCase() === name);

function connection() {
  const { status, fault, locked } = state;
  if (!live) return ["", "Report"];
  if (locked || fault) return ["bad", locked ? "Locked" : "Offline"];
  if (!status) return ["", "Connecting"];
  return status.ready ? ["good", "Live"] : ["bad", "Not ready"];
}

function headline() {
  const { status, segments } = state;
  // A worker's status counts only its own users, but its segments count everyone's.
  const segmented = segments.segments.reduce((sum, segment) => sum + segment.users, 0);
  const users = segments.estimated ? status.users : Math.max(status.users, segmented);
  if (!segments.model) return h("div.headline", h("h1", plural(users, "user")));
  const published = live ? `${age(segments.created_ms)} ago` : moment(segments.created_ms);
  return h(
    "div.headline",
    h("h1", `${plural(users, "user")} in ${plural(segments.segments.length, "segment")}`),
    note(
      `Model ${segments.model}, published ${published} · ${plural(state.schema.topics.length, "topic")}`,
    ),
  );
}

function topBar() {
  const [mood, word] = connection();
  const links = VIEWS.map(({ title }) => {
    const name = title.toLowerCase();
    return h("a", { href: `#${name}`, "aria-current": name === state.view && "page" }, title);
  });
  return h(
    "header.top",
    h("span.brand", h("span.logo", h("i"), h("i"), h("i"), h("i")), "cordstream"),
    h("nav", links),
    h(
      "div.controls",
      live && token() && h("button.quiet", { onclick: forgetToken }, "Forget token"),
      h("span.tag.connection", { class: mood }, word),
    ),
  );
}

function content() {
  const { status, fault } = state;
  if (state.locked)
    return placeholder(
      state.locked,
      note("The read token opens the views. Previews and changes need the admin token."),
      tokenForm(),
    );
  if (!status)
    return fault
      ? placeholder("Cannot load", note(`Trying again: ${fault}.`))
      : placeholder("Loading…");
  const waiting = live && !status.ready && `This node is waiting for ${status.waiting_for}.`;
  const trouble = fault ? `These figures are out of date: ${fault}. Trying again.` : waiting;
  return [
    headline(),
    trouble && h("div.banner.bad", { role: "alert" }, trouble),
    pinBanner(),
    h("div.view", { key: state.view }, viewNamed(state.view).draw()),
  ];
}

/** What the last action came to. It floats, so it is seen wherever the action was taken. */
function toast() {
  const { busy, notice, challenge, locked } = state;
  if (challenge && !locked) return h("div.toast", h("span", challenge), tokenForm());
  if (busy)
    return h(
      "div.toast",
      `${busy}…`,
      state.fault && " The daemon does not answer, but may still do it.",
    );
  const dismiss = h("button.quiet", { onclick: () => update({ notice: null }) }, "Dismiss");
  return (
    notice && h("div.toast", { class: notice.failed && "bad" }, h("span", notice.text), dismiss)
  );
}

function draw() {
  const page = [topBar(), h("main", content()), h("div", { role: "status" }, toast())];
  keepingFocus(() => patch(document.getElementById("app"), page));
}

function followAddress() {
  const name = location.hash.slice(1);
  update({ view: viewNamed(name) ? name : "segments", notice: null });
}

async function refreshView() {
  if (!live || state.locked) return;
  await refresh();
  if (!state.locked && !state.fault) viewNamed(state.view).keepCurrent?.();
}

async function poll() {
  try {
    if (!document.hidden) await refreshView();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

onChange(draw);
followAddress();
addEventListener("hashchange", () => {
  followAddress();
  refreshView();
});
if (live) poll();
