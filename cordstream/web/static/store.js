// All that the page knows, and the only ways that it changes.

import { call, POLL_TIMEOUT_MS, token } from "./api.js";

const embedded = document.getElementById("report");

/** A report holds its documents in the page, and has no daemon to ask. */
export const live = !embedded;

export const state = {
  // The daemon's documents.
  schema: null,
  status: null,
  segments: null,
  map: null,
  models: null,
  health: null,
  audiences: null,
  campaigns: null,
  campaign: null,
  ...(embedded && JSON.parse(embedded.textContent)),
  // The connection: why a refresh failed, why reading or an action wants a token, and that action.
  fault: null,
  locked: null,
  challenge: null,
  busy: null,
  notice: null,
  // The reader's choices.
  view: "segments",
  overlay: "similarity",
  topic: 0,
  cell: null,
  segment: null,
  allTopics: false,
  renaming: false,
  picks: null,
  preview: null,
  comparison: null,
  profile: {},
  question: null,
  answer: null,
  brief: { kind: "rule", rule: "", seeds: null, reach: 0.05, id: "", name: "" },
  estimate: null,
  deleting: null,
  campaignId: null,
};

let redraw = () => {};
let [refreshesBegun, refreshShown] = [0, 0];

export function onChange(listener) {
  redraw = listener;
}

export function update(changes) {
  Object.assign(state, changes);
  redraw();
}

const read = (path) => call("GET", path, undefined, { timeoutMs: POLL_TIMEOUT_MS });

/** The chosen campaign while it exists; else the first. */
async function fetchCampaigns() {
  const { campaigns } = await read("campaigns");
  const chosen = campaigns.find(({ id }) => id === state.campaignId) ?? campaigns[0];
  const campaign = chosen && (await read(`campaigns/${encodeURIComponent(chosen.id)}`));
  return { campaigns, campaign };
}

/** The map and the history are large, so they are fetched only when they may have changed. */
async function fetchDocuments(everything) {
  const status = await read("status");
  const changed = (...keys) =>
    everything || state.fault || keys.some((key) => status[key] !== state.status?.[key]);
  const decided = changed("model", "refined_ms", "control");
  const names = ["schema", "segments"];
  if (decided) names.push("models");
  if (decided || changed("users") || !state.map?.side) names.push("map");
  if (["health", "audiences"].includes(state.view)) names.push(state.view);
  const entries = await Promise.all(names.map(async (name) => [name, await read(name)]));
  const campaigns = [state.view, state.overlay].includes("campaigns") && (await fetchCampaigns());
  return { status, ...Object.fromEntries(entries), ...campaigns };
}

export async function refresh(everything = false) {
  const turn = ++refreshesBegun;
  let changes;
  try {
    changes = { ...(await fetchDocuments(everything)), fault: null, locked: null };
  } catch (error) {
    const locked = token() ? "That token cannot read this daemon." : "This daemon needs a token.";
    const refused = error.status === 401 || (error.status === 403 && token());
    changes = refused ? { locked, fault: null } : { locked: null, fault: error.message };
  }
  if (turn < refreshShown) return; // a later refresh has overtaken this one
  refreshShown = turn;
  update(state.picks ? { ...changes, map: state.map } : changes); // picks are of the map on show
}

/** Run one action at a time. `work` gives the changes to the state; a failure becomes a notice. */
export async function act(label, work) {
  if (state.busy) return;
  update({ busy: label, notice: null });
  try {
    update({ ...(await work()), busy: null });
  } catch (error) {
    const refused = error.status === 403 && token();
    const notice = { failed: true, text: `${label} failed: ${error.message}.` };
    update({
      busy: null,
      ...(refused ? { challenge: `${label} needs the admin token.` } : { notice }),
    });
  }
}

/**
 * An action that changes the daemon. If its answer is lost, it may still have taken effect:
 * `happened` tells that from the refreshed state, which `done` then puts in words.
 */
export function command(label, request, { happened, done, changes = {} }) {
  return act(label, async () => {
    const [method, path, body] = request;
    const answered = await call(method, path, body).catch((error) => {
      if (error.status) throw error;
    });
    await refresh(true);
    if (answered || (!state.fault && happened()))
      return { ...changes, notice: { text: state.fault ? `${label} is done.` : done() } };
    const text = `${label} got no answer, and may still take effect. Look before you try again.`;
    return { notice: { failed: true, text } };
  });
}

/** Gives a function that stores its latest call's answer or error, however the calls return. */
export function latestOnly(key) {
  let calls = 0;
  return async (request, about = {}) => {
    const turn = ++calls;
    const outcome = await request.catch((error) => ({ error: error.message }));
    if (turn === calls) update({ [key]: outcome && { ...about, ...outcome } });
  };
}

export const segmentName = (id) =>
  state.segments.segments.find((segment) => segment.id === id)?.name ??
  state.models.lineage.findLast((event) => event.segment === id)?.name ??
  `segment ${id}`;
