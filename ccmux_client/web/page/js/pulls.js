// Shows a pull request. `web/views.py` has its words, and gives it an `href` only if its URL is one of the web.

import { h } from "./dom.js";

export const outsideLink = (href, attributes, ...children) => h("a", { href, target: "_blank", rel: "noopener noreferrer", ...attributes }, children);

/** For a row, which is a link itself. */
export const pullRequestText = (pull) => pull && h("span", { class: "place detail" }, `Pull request ${pull.words}`);

export function pullRequestLine(pull) {
  if (!pull) return null;
  const text = `Pull request ${pull.words}`;
  return h("p", { class: "pull-request" }, pull.href ? outsideLink(pull.href, {}, text) : text, pull.stale && h("span", { class: "note" }, pull.stale));
}
