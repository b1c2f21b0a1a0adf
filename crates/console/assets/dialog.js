// A form above the page.

import { h } from "./dom.js";
import { messageOf } from "./format.js";
import { refresh } from "./live.js";

/**
 * Shows `fields` until `submit` has succeeded, so that an error loses nothing that was typed.
 * @param {string} title @param {string} verb @param {Child} fields
 * @param {(value: (name: string) => string) => Promise<unknown>} submit
 */
export function ask(title, verb, fields, submit) {
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: "primary" }, verb);
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const values = new FormData(form);
    confirm.disabled = true;
    await submit((name) => String(values.get(name) ?? "")).then(close, (error) => (problem.textContent = messageOf(error)));
    confirm.disabled = false;
    refresh();
  }
  const close = () => dialog.close();
  const buttons = h("div", { class: "actions" }, h("button", { type: "button", onclick: close }, "Cancel"), confirm);
  const form = h("form", { class: "stack", onsubmit }, h("h2", {}, title), fields, problem, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.appendChild(dialog).showModal();
}
