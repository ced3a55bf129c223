// Asking for a token, and forgetting it.

import { call, POLL_TIMEOUT_MS, setToken } from "./api.js";
import { h, submitted } from "./dom.js";
import { refresh, state, update } from "./store.js";

/** A token that already reads is replaced only by another that does. */
async function useToken(value) {
  try {
    if (!state.locked)
      await call("GET", "status", undefined, { bearer: value, timeoutMs: POLL_TIMEOUT_MS });
  } catch (error) {
    const why = error.status ? "That is not the admin token" : "The daemon does not answer";
    return update({ challenge: `${why}. Try again.` });
  }
  setToken(value);
  update({ challenge: null, notice: null });
  refresh(true);
}

/** Loading the page anew drops all that the token has shown. */
export function forgetToken() {
  setToken(null);
  location.reload();
}

export function tokenForm() {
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
    { onsubmit: submitted((fields) => useToken(fields.token.trim())) },
    h("input.grow", input),
    h("button.primary", "Use token"),
    !state.locked &&
      h("button", { type: "button", onclick: () => update({ challenge: null }) }, "Cancel"),
  );
}
