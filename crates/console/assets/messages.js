// A conversation's stored messages.

import { attachments } from "./attachments.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { address } from "./format.js";
import { markdown } from "./markdown.js";
import { action, badge, field } from "./widgets.js";

/** @typedef {(what: ChatAction) => Promise<void>} Act */

/** @param {string} text */
function indented(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

/** @param {Call} call @param {Message | undefined} result */
const toolCall = ({ name, arguments: given }, result) => [
  h("details", { class: "call" },
    h("summary", {}, h("strong", {}, name), h("code", { class: "line" }, given), badge(result ? (result.isError ? "error" : "ok") : "pending")),
    h("pre", {}, indented(given)),
    result && h("pre", {}, result.text || "(no output)"),
  ),
  attachments(result?.files),
];

/** @param {string} key @param {{ text: string, files?: Attachment[] }} input @param {Child[]} tools */
export const userMessage = (key, { text, files }, ...tools) =>
  h("article", { class: "message user", "aria-label": "You", "data-key": key }, text && h("p", { class: "text" }, text), attachments(files), h("div", { class: "tools" }, tools));

/** @param {Message} message @param {Act} act */
function edit({ id, text, files = [] }, act) {
  const input = field("Message", h("textarea", { name: "text", rows: 6 }, text), "All that follows this message is replaced.");
  ask("Edit the message", "Send", input, (value) => act({ action: "edit", id, text: value("text"), files }));
}

/** @param {Message[]} all @param {Act | undefined} act Absent while a run is open. */
export function messages(all, act) {
  const lastInput = all.findLast(({ role }) => role === "user");
  return all.map((message, index) => {
    const { id, role, run, text, calls = [] } = message;
    if (role === "tool") return false;
    if (role === "user") return userMessage(String(id), message, act && h("button", { class: "quiet", onclick: () => edit(message, act) }, "Edit"));
    const later = all.slice(index + 1);
    const next = later.find((other) => other.role !== "tool");
    const tools = (!next || next.run !== run || next.role === "user") && [
      run && h("a", { class: "button quiet", href: address("runs", run) }, "See the run"),
      !next && act && lastInput && lastInput.run === run && action("Regenerate", () => act({ action: "regenerate", id: lastInput.id }), "quiet"),
    ];
    return h("article", { class: `message ${role === "assistant" ? "assistant" : "notice"}`, "aria-label": role === "assistant" ? "The agent" : "Notice", "data-key": id },
      role === "assistant" ? markdown(message.markdown) : h("p", { class: "text" }, text),
      message.cutBy && h("small", { class: "problem" }, `This answer is cut off (${message.cutBy}).`),
      calls.map((call) => toolCall(call, later.find(({ callId }) => callId === call.id))),
      tools && h("div", { class: "tools" }, tools),
    );
  });
}
