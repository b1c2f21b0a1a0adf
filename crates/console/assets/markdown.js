// The gateway parses Markdown into a tree of harmless elements, which this builds.

import { h } from "./dom.js";

/** @param {MarkdownNode} node @returns {Child} */
function build(node) {
  if (typeof node === "string") return node;
  const link = node.href ? { href: node.href, title: node.href, target: "_blank", rel: "noopener noreferrer" } : {};
  return h(node.tag, { start: node.start, ...link }, node.children.map(build));
}

/** @param {MarkdownNode[]} blocks */
export const markdown = (blocks) => blocks.length > 0 && h("div", { class: "markdown" }, blocks.map(build));
