// Views describe the page with `h`, and `patch` edits the page to match, so that focus, scrolling
// and half-typed text survive a refresh. Strings only ever become text nodes, never markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = ["selected", "value", "defaultValue"];
const described = new WeakMap();

/** `h("p.muted", { title }, "text")`. A child that is false or null keeps its place, empty. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const props = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || null };
  const children = rest.flat(Infinity).map((child) => (child?.tag ? child : textOf(child)));
  return { tag, props, children };
}

const textOf = (value) => (value === false || value == null ? "" : String(value));

/** Make `parent` hold `children`. An element is reused while its tag and `key` are the same. */
export function patch(parent, children) {
  children.forEach((child, index) => {
    let node = parent.childNodes[index];
    if (!fits(node, child)) {
      const fresh = create(parent, child);
      node ? node.replaceWith(fresh) : parent.append(fresh);
      node = fresh;
    }
    if (child.tag) {
      setProps(node, described.get(node)?.props ?? {}, child.props);
      described.set(node, child);
      patch(node, child.children);
    } else if (node.data !== child) {
      node.data = child;
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function fits(node, child) {
  if (!child.tag) return node?.nodeType === Node.TEXT_NODE;
  const before = described.get(node);
  return before?.tag === child.tag && before.props.key === child.props.key;
}

function create(parent, child) {
  if (!child.tag) return document.createTextNode(child);
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function setProps(node, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on") || PROPERTIES.includes(name)) node[name] = value ?? null;
    else if (name === "style")
      node.style.cssText = value ?? ""; // the policy bars the attribute
    else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}

/** If `edit` removes the element in focus, the focus goes to what is left around it. */
export function keepingFocus(edit) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement) around.push(node);
  edit();
  if (around[0]?.isConnected) return;
  const controls = around.map(
    (node) => node.isConnected && node.querySelector("button:enabled, a"),
  );
  controls.find(Boolean)?.focus({ preventScroll: true });
}

/** Bring an element on screen, and put the focus on it or on its first control. */
export function reveal(selector) {
  const element = document.querySelector(selector);
  element?.scrollIntoView({ block: "nearest" });
  /** @type {HTMLElement} */ (element?.querySelector("button") ?? element)?.focus();
}

/** A submit handler that passes the form's fields to `handle`. */
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.target)));
};
