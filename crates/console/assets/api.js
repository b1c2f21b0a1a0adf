// Requests to the gateway. The pass is a header and no cookie, so no other origin or port can use it.

const API = new URL("api/", import.meta.url);
const PASS = `cheliped.pass:${API.pathname}`;

/** Fires `online`, `offline` and `loggedout`. */
export const connection = new EventTarget();

/** The gateway's answer to a request that it does not serve. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class Offline extends Error {}

/**
 * @param {string} path
 * @param {unknown} body Without one, the request is a `GET`.
 * @param {{ signal?: AbortSignal, secret?: string }} [options]
 */
export async function request(path, body, { signal, secret } = {}) {
  const headers = new Headers({ "content-type": "application/json" });
  const bearer = secret ?? localStorage.getItem(PASS);
  if (bearer) headers.set("authorization", `Bearer ${bearer}`);
  const method = body === undefined ? "GET" : "POST";
  const response = await fetch(new URL(path, API), { method, headers, body: JSON.stringify(body), signal }).catch(() => undefined);
  signal?.throwIfAborted();
  // A proxy in front of a gateway that is down answers with one of these.
  if (!response || [502, 504].includes(response.status)) {
    connection.dispatchEvent(new Event("offline"));
    throw new Offline("The gateway does not answer. Check that it is running, and try again.");
  }
  connection.dispatchEvent(new Event("online"));
  if (response.ok) return response;
  if (response.status === 401 && !secret) logOut();
  throw new Refusal(response.status, (await response.text()) || `The gateway answered with status ${response.status}.`);
}

/**
 * @template {keyof Methods} M
 * @param {M} method @param {object} [params]
 * @returns {Promise<Methods[M]>}
 */
export const call = async (method, params = {}) => (await request(`call/${method}`, params)).json();

/**
 * @template {keyof Routes} R
 * @param {R} route @param {unknown} body
 * @returns {Promise<Routes[R]>}
 */
export const post = async (route, body) => (await request(route, body)).json();

/** @param {string} secret The gateway's token, or a link's code. */
export async function logIn(secret) {
  localStorage.setItem(PASS, await (await request("login", null, { secret })).text());
}

export function logOut() {
  localStorage.removeItem(PASS);
  connection.dispatchEvent(new Event("loggedout"));
}

/**
 * The drafts of a run's responses, until the run ends.
 * @param {string} run @param {AbortSignal} signal
 * @returns {AsyncGenerator<DraftLine>}
 */
export async function* follow(run, signal) {
  const reader = (await request("follow", run, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/** `crypto.randomUUID` is missing on a page that comes over plain HTTP. */
export const randomId = () => Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
