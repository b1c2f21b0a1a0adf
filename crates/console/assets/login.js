import { logIn } from "./api.js";
import { h } from "./dom.js";
import { messageOf } from "./format.js";
import { field } from "./widgets.js";

/** @param {() => unknown} onLoggedIn @param {string} [why] What went wrong before. */
export function login(onLoggedIn, why) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password", autofocus: true });
  const problem = h("p", { class: "problem", role: "alert" }, why);
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    logIn(token.value.trim()).then(onLoggedIn, (error) => (problem.textContent = messageOf(error)));
  }
  const advice = h("p", {}, "Run ", h("code", {}, "cheliped console"), " and open the link that it prints, or enter the gateway's token.");
  const form = h("form", { class: "card stack", onsubmit }, h("h1", { class: "brand" }, "Cheliped"), advice, field("Token", token), problem, h("button", { class: "primary" }, "Log in"));
  return h("main", { class: "door" }, form);
}
