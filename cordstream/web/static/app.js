// The frame around the views: navigation, the connection's state, the token, and polling.

import { setToken, token } from "./api.js";
import { audienceView } from "./audience.js";
import { h, patch, submitted } from "./dom.js";
import { age, moment, plural } from "./format.js";
import { healthView } from "./health.js";
import { modelsView, pinBanner } from "./models.js";
import { note, placeholder } from "./parts.js";
import { live, onChange, refresh, state, update } from "./store.js";
import { userView } from "./user.js";

const POLL_MS = 2000;
const VIEWS = new Map([
  ["audience", ["Audience", audienceView]],
  ["models", ["Models", modelsView]],
  ...(live
    ? [
        ["user", ["User", userView]],
        ["health", ["Health", healthView]],
      ]
    : []),
]);

function useToken(value) {
  setToken(value);
  update({
    challenge: null,
    notice: null,
    ...(!value && { status: null, answer: null, profile: null }),
  });
  refresh(true);
}

function tokenForm() {
  const input = {
    type: "password",
    name: "token",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
    placeholder: "Token",
    "aria-label": "Token",
  };
  return h(
    "form.controls",
    { key: token(), onsubmit: submitted((fields) => useToken(fields.token.trim())) },
    h("input.grow", input),
    h("button.primary", "Use token"),
    !state.locked &&
      h("button", { type: "button", onclick: () => update({ challenge: null }) }, "Cancel"),
  );
}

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
  const users = Math.max(
    status.users,
    segments.segments.reduce((sum, segment) => sum + segment.users, 0),
  );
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
  const links = [...VIEWS].map(([name, [title]]) =>
    h("a", { href: `#${name}`, "aria-current": name === state.view && "page" }, title),
  );
  return h(
    "header.top",
    h("span.brand", h("span.logo", h("i"), h("i"), h("i"), h("i")), "cordstream"),
    h("nav", links),
    h(
      "div.controls",
      live && token() && h("button.quiet", { onclick: () => useToken(null) }, "Forget token"),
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
    h("div.view", { key: state.view }, VIEWS.get(state.view)[1]()),
  ];
}

/** What the last action came to. It floats, so it is seen wherever the action was taken. */
function toast() {
  const { busy, notice, challenge, locked } = state;
  if (challenge && !locked) return h("div.toast", h("span", challenge), tokenForm());
  if (busy) return h("div.toast", `${busy}…`);
  const dismiss = h("button.quiet", { onclick: () => update({ notice: null }) }, "Dismiss");
  return (
    notice && h("div.toast", { class: notice.failed && "bad" }, h("span", notice.text), dismiss)
  );
}

function draw() {
  patch(document.getElementById("app"), [
    topBar(),
    h("main", content()),
    h("div", { role: "status" }, toast()),
  ]);
}

function followAddress() {
  const name = location.hash.slice(1);
  update({ view: VIEWS.has(name) ? name : "audience", notice: null });
}

async function poll() {
  try {
    if (!document.hidden && !state.locked && !state.busy) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

onChange(draw);
followAddress();
addEventListener("hashchange", () => {
  followAddress();
  if (live && !state.locked && !state.busy) refresh();
});
if (live) poll();
