// The parts that screens are made of.

import { h } from "./dom.js";
import { exact, messageOf, relative, varied } from "./format.js";
import { refresh } from "./live.js";

export const PAGE = 50;

const TONES = {
  good: ["ok", "sent", "connected", "delivered", "ok-empty", "ok-token"],
  bad: ["error", "failed", "timeout", "dropped", "stopped", "not-delivered"],
  busy: ["running", "sending"],
  wait: ["queued", "parked", "pending", "unknown", "connecting"],
};

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${Object.entries(TONES).find(([, all]) => all.includes(state))?.[0] ?? ""}` }, state);

/** @param {number | undefined} time */
export const when = (time) => (time ? h("time", { title: exact(time) }, relative(time)) : "–");

/** @param {Child} title @param {Child[]} actions */
export const heading = (title, ...actions) => h("header", { class: "heading" }, h("h1", { tabindex: -1 }, title), h("div", { class: "actions" }, actions));

/** @param {string} title @param {Child[]} content */
export const section = (title, ...content) => h("section", { class: "stack", "aria-label": title, "data-key": title }, h("h2", {}, title), content);

/** @param {string} what @param {Child[]} advice */
export const empty = (what, ...advice) => h("div", { class: "empty" }, h("strong", {}, what), h("p", {}, advice));

/** @param {[string, Child][]} pairs Those without a value are left out. */
export const facts = (pairs) => h("dl", { class: "facts card" }, pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/**
 * On a narrow screen each row is a card, whose first cell is its title.
 * @template T
 * @param {T[]} rows @param {(row: T) => string} key @param {Record<string, (row: T) => Child>} columns
 */
export function table(rows, key, columns) {
  const head = h("tr", {}, Object.keys(columns).map((name) => h("th", { scope: "col" }, name)));
  const cells = (/** @type {T} */ row) => Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name }, cell(row)));
  return h("table", { class: "list card" }, h("thead", {}, head), h("tbody", {}, rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)))));
}

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} text */
export function toast(text, tone = "good") {
  const element = toasts.appendChild(h("p", { class: `toast ${tone}` }, text));
  setTimeout(() => element.remove(), tone === "good" ? 4000 : 10_000);
}

/**
 * A button that does `work` once at a time, and shows what that has to say or what went wrong.
 * @param {string} label @param {() => Promise<string | void>} work
 */
export function action(label, work, kind = "") {
  /** @param {{ currentTarget: HTMLElement, detail: number }} event */
  async function onclick({ currentTarget: button, detail: clicks }) {
    // The second click of a double one may land on the next row's button, which has moved up.
    if (button.ariaBusy || clicks > 1) return;
    button.ariaBusy = "true";
    await work().then((said) => said && toast(said), (error) => toast(messageOf(error), "bad"));
    button.ariaBusy = null;
    refresh();
  }
  return h("button", { type: "button", class: kind, onclick }, label);
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) => h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

/** @param {string} name @param {(string | [string, string])[]} options Each a value, or that and its label. @param {string | null} [chosen] */
export function select(name, options, chosen) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  return h("select", { name }, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** A form whose values are the address's query. @param {Visit} visit @param {HTMLElement[]} fields */
export function filters(visit, ...fields) {
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    const values = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = varied(visit, { ...Object.fromEntries(values), offset: "", after: "" });
  }
  // Text waits for Enter, since a new screen would swallow the click that has left its field.
  /** @param {Event & { target: HTMLInputElement | HTMLSelectElement }} event */
  const oninput = (event) => (event.target instanceof HTMLSelectElement || !event.target.value) && apply(event);
  const form = h("form", { class: "filters", role: "search", oninput, onsubmit: apply }, fields, h("button", { hidden: true }));
  return form;
}

/** @param {Visit} visit */
export const offsetOf = ({ query }) => Math.max(Math.trunc(Number(query.get("offset"))) || 0, 0);

/** @param {Visit} visit @param {boolean} hasMore */
export function pager(visit, hasMore) {
  const offset = offsetOf(visit);
  const link = (/** @type {string} */ label, /** @type {number} */ to) => h("a", { class: "button", href: varied(visit, { offset: to > 0 ? String(to) : "" }) }, label);
  return (offset > 0 || hasMore) && h("nav", { class: "actions", "aria-label": "Pages" }, offset > 0 && link("Previous", offset - PAGE), hasMore && link("Next", offset + PAGE));
}
