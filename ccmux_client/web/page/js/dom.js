// Makes and updates elements. Text only ever becomes a text node, so nothing that an agent writes can be markup.

// These would make a command read differently from how it runs, so they are shown as a mark.
const HIDDEN_CHARACTERS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const visible = (text) => String(text).replace(HIDDEN_CHARACTERS, "\ufffd");
const present = (children) => children.flat(Infinity).filter(Boolean);

/** An element. Attributes named `on…` are listeners. Children that are empty, null or false are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children).map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

export function setText(element, text) {
  if (element.textContent !== visible(text)) element.textContent = visible(text);
}

/** Makes these the children. One that is in its place is not touched, so it keeps the focus and a tap in progress. */
export function fill(parent, ...children) {
  const wanted = present(children);
  const kept = new Set(wanted);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  wanted.forEach((child, place) => {
    if (parent.childNodes[place] !== child) parent.insertBefore(child, parent.childNodes[place] ?? null);
  });
}

const drawnFrom = new WeakMap();

/** Fills `parent` with `draw()`, unless `data` is the same as the last time. */
export function fillIfChanged(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  fill(parent, draw());
}

/** Returns a function from keys to their parts. It makes a part for each new key, and forgets the others. */
export function partsByKey(make) {
  let parts = new Map();
  return (keys) => {
    parts = new Map(keys.map((key) => [key, parts.get(key) ?? make(key)]));
    return [...parts.values()];
  };
}

export function emptyState(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

const ICONS = {
  back: "M15 5l-7 7 7 7",
  close: "M6 6l12 12M18 6L6 18",
  down: "M6 9l6 6 6-6",
  last: "M6 6l6 6 6-6M6 18h12",
  list: "M4 6h16M4 12h16M4 18h16",
  plus: "M12 5v14M5 12h14",
  search: "M10.5 4a6.5 6.5 0 100 13 6.5 6.5 0 000-13zM15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  up: "M6 15l6-6 6 6",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick) {
  return h("button", { type: "button", class: "icon-button", "aria-label": label, title: label, onclick }, icon(name));
}
