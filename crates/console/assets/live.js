// Keeping what is shown up to date. The page asks again, which works alike on every node and after any outage.

import { Offline } from "./api.js";
import { h, patch } from "./dom.js";
import { messageOf } from "./format.js";

const changes = new EventTarget();

/** Has everything that is shown load again. */
export const refresh = () => void changes.dispatchEvent(new Event("change"));

document.addEventListener("visibilitychange", refresh);

/**
 * Runs `work` now, after each `refresh`, and every `everyMs` while the page is seen. One run ends before
 * the next begins, and a slow one is repeated less often. Returns a function that asks for a run.
 * @param {AbortSignal} signal @param {number} everyMs @param {() => Promise<unknown>} work
 */
export function repeat(signal, everyMs, work) {
  let [timer, isRunning, isWanted] = [0, false, false];
  async function run() {
    isWanted = true;
    if (isRunning || signal.aborted) return;
    clearTimeout(timer);
    [isRunning, isWanted] = [true, false];
    const began = performance.now();
    await work().finally(() => (isRunning = false));
    if (isWanted) void run();
    else timer = setTimeout(() => document.hidden || run(), everyMs + 4 * Math.min(performance.now() - began, 5000));
  }
  changes.addEventListener("change", run, { signal });
  void run();
  return run;
}

export const loading = () => h("p", { class: "loading", role: "status" }, "Loading…");

/** @param {unknown} error */
export const failure = (error) =>
  h("div", { class: "failure", role: "alert" }, h("p", {}, messageOf(error)), h("button", { onclick: refresh }, "Try again"));

/**
 * An element that shows what `load` brings. While the gateway is away, it keeps what it had.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Child} render
 */
export function live(signal, load, render, everyMs = 2000) {
  const element = h("div", { class: "stack" }, loading());
  let hasData = false;
  repeat(signal, everyMs, async () => {
    try {
      patch(element, render(await load()));
      hasData = true;
    } catch (error) {
      if (!(hasData && error instanceof Offline)) patch(element, failure(error));
    }
  });
  return element;
}
