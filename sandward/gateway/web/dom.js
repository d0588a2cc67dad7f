// Views describe the page as a tree of tags, and `patch` changes only what differs, so focus and typed text stay.
// Nothing here parses markup, and every string passes through `visible`.

const SVG = "http://www.w3.org/2000/svg";
const UNSEEN = /(?:(?! |(?<=\p{Extended_Pictographic})\uFE0F)[\p{C}\p{Z}\p{DI}\u2800])+/gu;
const UNSEEN_IN_BLOCK = /(?:(?![ \n\t]|(?<=\p{Extended_Pictographic})\uFE0F)[\p{C}\p{Z}\p{DI}\u2800])+/gu;
// Past this many, marks are plain text, as a hostile string could hold a million.
const MAX_MARKS = 200;
/** @type {Record<string, string>} */
const NAMES = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\x1b": "ESC" };
/** @type {WeakMap<Node, Tag>} */
const drawnFrom = new WeakMap();

/** @param {string} run */
const named = (run) =>
  [...run]
    .map((each) => `‹${NAMES[each] ?? `U+${each.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`}›`)
    .join("");

/** For where only a string will do. @param {string} text */
export const plain = (text) => text.replace(UNSEEN, named);

/** @param {string} text @param {RegExp} unseen @returns {(Tag | string)[]} */
function visible(text, unseen) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(unseen)) {
    if (parts.length >= 2 * MAX_MARKS) break;
    parts.push(text.slice(end, match.index), { tag: "span", props: { class: "unseen" }, children: [named(match[0])] });
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end).replace(unseen, named)].filter(Boolean);
}

/** @param {Content} content @returns {(Tag | string)[]} */
function flat(content) {
  if (Array.isArray(content)) return content.flatMap(flat);
  if (typeof content === "string" || typeof content === "number") return visible(String(content), UNSEEN);
  return content ? [content] : [];
}

/** @param {string} selector "tag.class.class" @param {Props} props @param {Content[]} content @returns {Tag} */
export function h(selector, props = {}, ...content) {
  const [tag, ...classes] = selector.split(".");
  return {
    tag,
    props: { ...props, class: [...classes, props.class || ""].join(" ").trim() || undefined },
    children: flat(content),
  };
}

/** Text whose line breaks and tabs are kept. @param {string} selector @param {string} text @param {Props} props */
export const block = (selector, text, props = {}) => ({
  ...h(selector, props),
  children: visible(text, UNSEEN_IN_BLOCK),
});

/** @param {Element} parent @param {Content} content */
export const patch = (parent, content) => patchChildren(parent, flat(content));

/** @param {Tag | string | undefined} tag @returns {string} */
const identity = (tag) =>
  typeof tag === "object" ? `${tag.tag}.${String(tag.props.class).split(" ")[0]} ${tag.props.key}` : "";

/** @param {Element} parent @param {(Tag | string)[]} children */
function patchChildren(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const same = spare.get(identity(drawnFrom.get(node))) ?? [];
    same.push(node);
    spare.set(identity(drawnFrom.get(node)), same);
  }
  const nodes = children.map((child) => spare.get(identity(child))?.pop() ?? created(parent, child));
  // Removed first, so that those that stay need not move, which would take their focus.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    const child = children[index];
    if (typeof child !== "string") patchElement(/** @type {Element} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  });
}

/** @param {Element} parent @param {Tag | string} child */
function created(parent, child) {
  if (typeof child === "string") return document.createTextNode("");
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/** @param {Element} element @param {Tag} tag */
function patchElement(element, tag) {
  const before = drawnFrom.get(element);
  if (before === tag) return;
  drawnFrom.set(element, tag);
  for (const name of Object.keys({ ...before?.props, ...tag.props })) {
    const value = tag.props[name];
    if (name.startsWith("on") || name === "checked" || name === "indeterminate") Reflect.set(element, name, value);
    else if (name === "key" || value === before?.props[name]) continue;
    else if (value === undefined || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else element.setAttribute(name, plain(String(value)));
  }
  patchChildren(element, tag.children);
}

const redraws = new EventTarget();
let due = false;

/** Soon, and once for many calls. A timer, as a hidden tab gets no frames but must still set its title. */
export function redraw() {
  if (due) return;
  due = true;
  setTimeout(() => {
    due = false;
    redraws.dispatchEvent(new Event("draw"));
  }, 16);
}

/** @param {() => void} draw */
export const onRedraw = (draw) => redraws.addEventListener("draw", draw);
