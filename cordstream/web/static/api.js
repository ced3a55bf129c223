// Calls to the daemon. A token is kept for this tab only, and travels only in a header.

const TOKEN_KEY = "cordstream-token";
const TIMEOUT_MS = { GET: 30_000, other: 300_000 }; // a change may wait for a refinement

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
export async function call(method, path, body) {
  const headers = { accept: "application/json" };
  if (token()) headers.authorization = `Bearer ${token()}`;
  if (body) headers["content-type"] = "application/json";
  const signal = AbortSignal.timeout(TIMEOUT_MS[method] ?? TIMEOUT_MS.other);
  const options = {
    method,
    headers,
    signal,
    cache: "no-store",
    body: body && JSON.stringify(body),
  };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new ApiError(0, "the daemon does not answer");
  });
  const answer = await response.json().catch(() => null); // a proxy's error page is not JSON
  if (response.ok && answer) return answer;
  throw new ApiError(
    response.status,
    answer?.detail ?? `an unreadable answer (${response.status})`,
  );
}
