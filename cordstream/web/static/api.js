// Calls to the daemon. A token is kept for this tab only, and travels only in a header.

const TOKEN_KEY = "cordstream-token";
export const POLL_TIMEOUT_MS = 8000;
const TIMEOUT_MS = 300_000; // a change may wait for a refinement

/** A refusal by the daemon; status 0 when it gave no answer. */
export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(TOKEN_KEY);

export function setToken(value) {
  value ? sessionStorage.setItem(TOKEN_KEY, value) : sessionStorage.removeItem(TOKEN_KEY);
}

/** The path is relative, so the dashboard also works under a proxy's prefix. */
export async function call(method, path, body, { timeoutMs = TIMEOUT_MS, bearer = token() } = {}) {
  // The second header shows the daemon that this is its own page, even if a proxy rewrites Host.
  const headers = { accept: "application/json", "x-requested-with": "cordstream" };
  if (bearer) headers.authorization = `Bearer ${bearer}`;
  if (body) headers["content-type"] = "application/json";
  const response = await fetch(`v1/${path}`, {
    method,
    headers,
    signal: AbortSignal.timeout(timeoutMs),
    cache: "no-store",
    body: body && JSON.stringify(body),
  }).catch(() => null);
  if (response?.status === 204) return {};
  const answer = await response?.json().catch(() => null); // a proxy's error page is not JSON
  if (response?.ok && answer) return answer;
  if (answer?.detail) throw new ApiError(response.status, answer.detail);
  if (response?.status >= 400 && response.status < 500)
    throw new ApiError(response.status, `a proxy refused it (${response.status})`);
  throw new ApiError(0, "the daemon does not answer");
}
