// Searches the paths and the changes of all files of a review. `ccmux web` searches, since few files have been fetched.

import { get } from "../api.js";
import { h, iconButton, setText } from "../dom.js";
import { toast } from "../overlays.js";
import { markMatch } from "./lines.js";

export function searchBar(review, moves) {
  const input = h("input", { type: "search", "aria-label": "Search the changes", placeholder: "Search", maxlength: 200, enterkeyhint: "search", autocapitalize: "none", spellcheck: "false", onkeydown });
  const status = h("span", { class: "note", role: "status" });
  const buttons = [iconButton("up", "Previous match", () => step(-1)), iconButton("down", "Next match", () => step(1)), iconButton("close", "Close the search", close)];
  const element = h("div", { class: "tools search", role: "search", hidden: true }, input, status, buttons);
  let found = {};
  let number = -1;

  function onkeydown(event) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") close();
  }

  function open() {
    element.hidden = false;
    input.focus();
    input.select();
  }

  function close() {
    element.hidden = true;
    CSS.highlights?.delete("match");
    (moves.lazy.scroller.querySelector(".current") ?? moves.lazy.scroller).focus({ preventScroll: true });
  }

  async function showNext(by) {
    const [text, { key, since_review }] = [input.value, review.shown];
    if (!text) return;
    if (found.text !== text || found.key !== key) {
      found = { text, key, ...(await get(review.path("review-search", { key, since_review, text }))) };
      number = by > 0 ? -1 : 0;
    }
    const { matches, more } = found;
    if (!matches.length) return setText(status, "No match");
    const match = matches[(number = (number + by + matches.length) % matches.length)];
    setText(status, `${number + 1} of ${matches.length}${more ? "+" : ""}`);
    const view = moves.views.find(({ file }) => file.path === match.path);
    if (match.line) await view.load();
    const place = match.line && view.content ? view.indexOf(match) : -1;
    const line = moves.show(view, place, { focus: !element.contains(document.activeElement) });
    if (place < 0) return;
    const { scroller } = moves.lazy;
    const { top } = markMatch(line, view.content.rows[place], text).getBoundingClientRect();
    scroller.scrollTop += top - scroller.getBoundingClientRect().top - scroller.clientHeight / 2;
  }

  function step(by) {
    moves.inTurn(() => showNext(by).catch((error) => toast(error.message, { problem: true })));
  }

  return { element, open, step };
}
