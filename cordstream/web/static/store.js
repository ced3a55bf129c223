// All that the page knows, and the only ways that it changes.

import { call, token } from "./api.js";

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
  ...(embedded && JSON.parse(embedded.textContent)),
  // The connection: why a refresh failed, why reading or an action wants a token, and that action.
  fault: null,
  locked: null,
  challenge: null,
  busy: null,
  notice: null,
  // The reader's choices.
  view: "audience",
  overlay: "similarity",
  topic: 0,
  cell: null,
  segment: null,
  allTopics: false,
  renaming: false,
  picks: null,
  preview: null,
  comparison: null,
  profile: null,
  answer: null,
};

let redraw = () => {};
let refreshes = 0;

export function onChange(listener) {
  redraw = listener;
}

export function update(changes) {
  Object.assign(state, changes);
  redraw();
}

/** The map and the history are large, and change only with a decision. */
async function fetchDocuments(everything) {
  const status = await call("GET", "status");
  const decided = ["model", "refined_ms", "control"].some(
    (key) => status[key] !== state.status?.[key],
  );
  const names = ["segments"];
  if (everything || decided || state.fault) names.push("schema", "map", "models");
  if (state.view === "health") names.push("health");
  const entries = await Promise.all(names.map(async (name) => [name, await call("GET", name)]));
  return { status, ...Object.fromEntries(entries) };
}

export async function refresh(everything = false) {
  const turn = ++refreshes;
  let changes;
  try {
    changes = { ...(await fetchDocuments(everything)), fault: null, locked: null };
  } catch (error) {
    const locked = token() ? "That token cannot read this daemon." : "This daemon needs a token.";
    const refused = error.status === 401 || (error.status === 403 && token());
    changes = refused ? { locked, fault: null } : { fault: error.message };
  }
  if (turn === refreshes) update(changes); // else a later refresh has overtaken this one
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

/** An action that changes the daemon. `describe` puts its answer in words. */
export function command(label, request, describe, changes = {}) {
  return act(label, async () => {
    const answer = await call(...request);
    await refresh(true);
    return { ...changes, notice: { text: describe(answer) } };
  });
}

export const segmentName = (id) =>
  state.segments.segments.find((segment) => segment.id === id)?.name ??
  state.models.lineage.findLast((event) => event.segment === id)?.name ??
  `segment ${id}`;
