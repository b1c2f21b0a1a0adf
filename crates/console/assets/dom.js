// Building elements. A string always becomes a text node, so nothing that anybody wrote is markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Attributes */

/** @param {Child} child @returns {(Node | string)[]} */
function flat(child) {
  if (Array.isArray(child)) return child.flatMap(flat);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [typeof child === "number" ? String(child) : child];
}

/** @type {WeakMap<EventTarget, Attributes>} */
const attributesOf = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  const handler = event.currentTarget && attributesOf.get(event.currentTarget)?.[`on${event.type}`];
  if (typeof handler === "function") handler(/** @type {never} */ (event));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] `on<event>` is a listener, and `--<name>` a custom property.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), dispatch);
    else if (value === false || value === null || value === undefined) continue;
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  attributesOf.set(element, attributes);
  for (const child of flat(children)) element.append(child);
  return element;
}

/**
 * Gives `parent` these children, and changes only what differs. So the focus, a selection and an unfolded
 * call stay. Elements with `data-key` are the same only if that is, and one with `data-own` keeps its inside.
 * @param {Element} parent @param {Child} children
 */
export function patch(parent, children) {
  const wanted = flat(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map([...parent.children].map((child) => [keyOf(child), child]));
  const focused = document.activeElement;
  let old = parent.firstChild;
  for (const node of wanted) {
    while (old && keyOf(old) && !keys.has(keyOf(old))) old = removed(old);
    const key = keyOf(node);
    const same = key ? keyed.get(key) : old && !keyOf(old) && old;
    keyed.delete(key);
    if (!same || same.nodeName !== node.nodeName) {
      parent.insertBefore(node, old);
      if (same && same === old) old = removed(old);
      continue;
    }
    if (same === old) old = old.nextSibling;
    else parent.insertBefore(same, old);
    update(same, node);
  }
  while (old) old = removed(old);
  // Moving an element takes its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** Removes `node`, and returns the one after it. @param {ChildNode} node */
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {Node} old @param {Node} node */
function update(old, node) {
  if (!(old instanceof HTMLElement && node instanceof HTMLElement)) {
    if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return;
  }
  if (old === node || "own" in old.dataset) return;
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (["open", "aria-busy"].includes(name) || value === old.getAttribute(name)) continue;
    // The page's policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const attributes = attributesOf.get(node) ?? {};
  for (const [name, value] of Object.entries(attributes)) if (typeof value === "function") old.addEventListener(name.slice(2), dispatch);
  attributesOf.set(old, attributes);
  patch(old, [...node.childNodes]);
}
