// Where a message is typed. What has not been sent outlasts a reload, apart from its files.

import { h, patch } from "./dom.js";
import { messageOf } from "./format.js";

const MAX_BYTES = 20 << 20;

/** The files that wait to be sent, by session. @type {Map<string, File[]>} */
const attachedTo = new Map();

/** @param {File} file @returns {Promise<{ name: string, base64: string }>} */
const encode = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve({ name: file.name, base64: String(reader.result).replace(/^.*,/, "") }));
    reader.addEventListener("error", () => reject(new Error(`${file.name} cannot be read.`)));
    reader.readAsDataURL(file);
  });

/** @param {string} session @param {(what: ChatAction) => Promise<void>} act @param {HTMLElement} stop */
export function composer(session, act, stop) {
  const unsent = `cheliped.unsent:${session}`;
  let files = attachedTo.get(session) ?? [];
  const [chips, problem, send] = [h("div", { class: "files" }), h("p", { class: "problem", role: "alert" }), h("button", { class: "primary" }, "Send")];

  /** @param {File[]} all */
  function setFiles(all) {
    attachedTo.set(session, (files = all));
    patch(chips, files.map((file) => h("button", { type: "button", class: "chip", "aria-label": `Remove ${file.name}`, onclick: () => setFiles(files.filter((other) => other !== file)) }, `${file.name} ×`)));
  }

  async function submit() {
    if (send.disabled || (!text.value.trim() && !files.length)) return;
    if (files.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES) throw new Error("The files of one message may have 20 MiB in all.");
    const [typed, attached] = [text.value, files];
    send.disabled = true;
    await Promise.all(attached.map(encode))
      .then((encoded) => act({ action: "send", text: typed, files: encoded }))
      .finally(() => (send.disabled = false));
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    sessionStorage.setItem(unsent, text.value);
    setFiles(files.filter((file) => !attached.includes(file)));
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    problem.textContent = "";
    submit().catch((error) => (problem.textContent = messageOf(error)));
  }

  /** @type {HTMLTextAreaElement} */
  const text = h("textarea", {
    rows: 1,
    autofocus: true,
    placeholder: "Write a message",
    "aria-label": "Message",
    oninput: () => sessionStorage.setItem(unsent, text.value),
    onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onsubmit(event),
    onpaste: (/** @type {ClipboardEvent} */ event) => setFiles([...files, ...(event.clipboardData?.files ?? [])]),
  }, sessionStorage.getItem(unsent));

  function onchange() {
    setFiles([...files, ...(picker.files ?? [])]);
    picker.value = "";
  }
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const attach = h("button", { type: "button", class: "quiet", onclick: () => picker.click() }, "Attach");
  setFiles(files);
  return h("form", { class: "composer card", onsubmit }, problem, chips, text, h("div", { class: "actions" }, picker, attach, stop, send));
}
