// A message's files. Each is fetched with the pass, and gets a type that cannot run.

import { request } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { action } from "./widgets.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** @param {Attachment} file @param {string} type */
const addressOf = async ({ blob }, type) => URL.createObjectURL(new Blob([await (await request("file", blob)).arrayBuffer()], { type }));

/** @param {Attachment} file */
async function download(file) {
  const href = await addressOf(file, "application/octet-stream");
  h("a", { href, download: file.name ?? "file" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Attachment} file */
function picture(file) {
  /** @type {HTMLImageElement} */
  const image = h("img", { alt: file.name ?? "A picture", "data-key": file.blob, "data-own": true, onload: () => URL.revokeObjectURL(image.src) });
  // Most of these elements are dropped at once, since the page has one like it already.
  queueMicrotask(() => image.isConnected && addressOf(file, file.mimeType).then((src) => (image.src = src), () => {}));
  return image;
}

/** @param {Attachment[]} [files] */
export const attachments = (files = []) =>
  files.length > 0 &&
  h("div", { class: "files" },
    files.filter(({ mimeType }) => PICTURES.includes(mimeType)).map(picture),
    files.map((file) => action(`${file.name ?? "File"} · ${count(Math.ceil(file.size / 1000))} kB`, () => download(file), "chip")),
  );
