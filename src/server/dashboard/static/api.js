// The REST API. Tokens stay in this tab's session storage, and go nowhere but to this server.

const tokens = JSON.parse(sessionStorage.getItem("tokens") ?? '{"episodes": {}}');
const save = () => sessionStorage.setItem("tokens", JSON.stringify(tokens));

export const isMine = (id) => Object.hasOwn(tokens.episodes, id);
export const myEpisodes = () => Object.keys(tokens.episodes).reverse();

export function signIn(token) {
  tokens.user = token;
  save();
}

/** Takes the secret out of the link that `breakfix connect` prints, and out of the address bar. */
export function signInByLink() {
  if (!location.hash.startsWith("#token=")) return;
  signIn(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

/** Throws an error that has the refusal's `status` and `code`. */
export async function call(method, path, body, token = tokens.user, headers = {}) {
  const response = await fetch(path, {
    method,
    headers: token ? { ...headers, authorization: `Bearer ${token}` } : headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(method === "GET" ? 15_000 : 70_000),
  });
  const reply = await response.json();
  // A secret ends with its `connect`, and the next one lends a token only to requests that have none.
  if (response.status === 401 && token === tokens.user) signIn(undefined);
  if (!response.ok) throw Object.assign(new Error(reply.detail), { status: response.status, code: reply.code });
  return reply;
}

/** With the episode's own token if it was started here, which is all that an agent's account has. */
export async function callEpisode(method, id, rest = "", body) {
  try {
    return await call(method, `v1/episodes/${encodeURIComponent(id)}${rest}`, body, isMine(id) ? tokens.episodes[id] : undefined);
  } catch (error) {
    if (isMine(id) && [401, 404].includes(error.status)) {
      delete tokens.episodes[id];
      save();
    }
    throw error;
  }
}

/** On a busy machine a preparation outlasts one request. The server ends it in time, and with it these tries. */
function reset(options, key) {
  return call("POST", "v1/episodes", options, undefined, { "idempotency-key": key }).catch((error) => {
    if (error.code !== "still_preparing") throw error;
    return reset(options, key);
  });
}

export async function startEpisode(options) {
  // A page that is served without TLS has no randomUUID.
  const { id, token } = await reset(options, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  tokens.episodes[id] = token;
  save();
  return id;
}

/** Gives null for a refusal with one of these statuses. */
export const unless = (statuses, request) =>
  request.catch((error) => {
    if (!statuses.includes(error.status)) throw error;
    return null;
  });
