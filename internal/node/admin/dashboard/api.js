// Calls to the API. Paths are relative, so that a proxy may serve the dashboard under a prefix.

const patience = 10_000;

export class Unauthorized extends Error {}

// Unreachable means that no answer came from ccguard. Any other error is its own.
export class Unreachable extends Error {}

export function setToken(token) {
  sessionStorage.setItem("token", token);
}

async function call(path, options) {
  const token = sessionStorage.getItem("token");
  // A header is bytes, and the server compares UTF-8.
  const headers = token ? { Authorization: "Bearer " + String.fromCharCode(...new TextEncoder().encode(token)) } : {};
  const response = await fetch("ccguard/" + path, { ...options, headers, signal: AbortSignal.timeout(patience) }).catch(() => {
    throw new Unreachable("ccguard does not answer");
  });
  if (response.status === 401) throw new Unauthorized(token ? "That token is not the right one." : "");
  const body = await response.json().catch(() => null);
  if (!body || (!response.ok && typeof body.error !== "string")) {
    throw new Unreachable(`Something in front of ccguard answers in its place, with status ${response.status}`);
  }
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (route, query) => call(route + "?" + new URLSearchParams(query));
export const post = (route, body) => call(route, { method: "POST", body: JSON.stringify(body) });
