// The frame of the page, and the screen that its address names.

import { Offline, Refusal, connection, logIn, logOut, request } from "./api.js";
import { channels } from "./channels.js";
import { chat } from "./chat.js";
import { h } from "./dom.js";
import { address, messageOf } from "./format.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { repeat } from "./live.js";
import { login } from "./login.js";
import { outbox } from "./outbox.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { usage } from "./usage.js";
import { loadWaits, waiting } from "./waiting.js";
import { empty, heading, toasts } from "./widgets.js";

/** @type {Map<string, (visit: Visit) => Child>} */
const SCREENS = new Map([
  ["chat", chat],
  ["runs", (visit) => (visit.id ? run(visit) : runs(visit))],
  ["waiting", waiting],
  ["jobs", (visit) => (visit.id ? job(visit) : jobs(visit))],
  ["outbox", outbox],
  ["channels", channels],
  ["usage", usage],
]);
const THEME = "cheliped.theme";

const titleOf = (/** @type {string} */ screen) => screen.replace(/^./, (first) => first.toUpperCase());
const lost = () => [heading("Not found"), empty("There is no such screen.", h("a", { href: address("runs") }, "See the runs."))];

/** Aborts when the frame is taken down. */
let frame = new AbortController();

function toggleTheme() {
  const isDark = (document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.setItem(THEME, (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {HTMLElement} main @param {HTMLAnchorElement[]} links @param {AbortSignal} signal */
function route(main, links, signal) {
  let left = new AbortController();
  function show() {
    left.abort();
    left = new AbortController();
    const [, screen = "runs", id = "", query] = /^#\/([^/?]+)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
    // This decodes what `decodeURIComponent` would throw at.
    const visit = { screen, id: new URLSearchParams(`id=${id}`).get("id") ?? "", query: new URLSearchParams(query), signal: AbortSignal.any([signal, left.signal]) };
    const focused = main.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    document.querySelector("dialog")?.close();
    main.replaceChildren(h("div", { class: `screen ${SCREENS.has(screen) ? screen : ""}` }, (SCREENS.get(screen) ?? lost)(visit)));
    toasts.replaceChildren();
    document.title = `${titleOf(screen)} · Cheliped`;
    for (const link of links) link.ariaCurrent = link.hash === address(screen) ? "page" : null;
    const target = (focused && main.querySelector(`[name="${focused}"]`)) || main.querySelector("[autofocus]") || main.querySelector("h1");
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
    main.scrollTop = 0;
  }
  addEventListener("hashchange", show, { signal });
  show();
}

/** `g` and a screen's first letter go there. Channels has `n`, since Chat has `c`. @param {AbortSignal} signal */
function listenForKeys(signal) {
  let last = "";
  /** @param {KeyboardEvent} event */
  function onKey({ key, target, ctrlKey, metaKey, altKey }) {
    if (ctrlKey || metaKey || altKey || (target instanceof Element && target.closest("input, textarea, select, dialog"))) return;
    const screen = key === "n" ? "channels" : [...SCREENS.keys()].find((name) => name.startsWith(key));
    if (last === "g" && screen) location.hash = address(screen);
    last = key;
  }
  addEventListener("keydown", onKey, { signal });
}

/** @param {boolean} canLogOut @param {AbortSignal} signal */
function showFrame(canLogOut, signal) {
  const waits = h("span", { class: "count" });
  const links = [...SCREENS.keys()].map((screen) => h("a", { href: address(screen) }, titleOf(screen), screen === "waiting" && waits));
  const tools = h("div", { class: "tools" }, h("button", { class: "quiet", onclick: toggleTheme }, "Theme"), canLogOut && h("button", { class: "quiet", onclick: logOut }, "Log out"));
  const away = h("p", { class: "offline", role: "alert", hidden: true }, "The gateway does not answer, so this may be out of date. The page carries on when it is back.");
  const main = h("main");
  const side = h("aside", { class: "side" }, h("span", { class: "brand" }, "Cheliped"), h("nav", { "aria-label": "Screens" }, links), tools);
  document.body.replaceChildren(h("div", { class: "frame" }, side, h("div", { class: "content" }, away, main)), toasts);
  for (const state of ["online", "offline"]) connection.addEventListener(state, () => (away.hidden = state === "online"), { signal });
  const count = repeat(signal, 5000, () => loadWaits().then((all) => (waits.textContent = String(Object.values(all).flat().length || "")), () => {}));
  addEventListener("hashchange", count, { signal });
  route(main, links, signal);
  listenForKeys(signal);
}

/** @param {HTMLElement} door */
function showDoor(door) {
  frame.abort();
  document.body.replaceChildren(door);
  door.querySelector("input")?.focus();
}

/** Takes a link's code out of the address and uses it. Resolves with what went wrong, if anything. */
async function useLink() {
  const code = /^#login=(.+)/.exec(location.hash)?.[1];
  if (!code) return undefined;
  history.replaceState(null, "", address("runs"));
  return logIn(code).catch((error) => `The link did not log in. ${messageOf(error)}`);
}

async function start() {
  const why = (await useLink()) ?? undefined;
  try {
    const door = await (await request("door", undefined)).text();
    frame.abort();
    frame = new AbortController();
    showFrame(door === "token", frame.signal);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return showDoor(login(start, why));
    if (error instanceof Offline) setTimeout(start, 2000);
    showDoor(h("main", { class: "door" }, h("div", { class: "card stack" }, h("h1", { class: "brand" }, "Cheliped"), h("p", { role: "alert" }, messageOf(error)))));
  }
}

const theme = localStorage.getItem(THEME);
if (theme) document.documentElement.dataset.theme = theme;
connection.addEventListener("loggedout", () => frame.signal.aborted || showDoor(login(start)));
addEventListener("hashchange", () => location.hash.startsWith("#login=") && start());
await start();
