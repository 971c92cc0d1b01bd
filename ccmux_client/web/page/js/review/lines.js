// Draws the rows of a file's changes. `web/diff_rows.py` has numbered and coloured them.

import { fill, h } from "../dom.js";
import { plural } from "../format.js";

const SHORT_LINE_CHARACTERS = 600;
const SIGNS = { added: "+", removed: "−" };
const TAGS = { added: "ins", removed: "del" };

/** The side and the number by which a comment names a row's line. */
export const placeOf = (row) => (row.kind === "removed" ? { side: "old", line: row.old } : { side: "new", line: row.new });
export const textOf = (row) => row.spans.map(([text]) => text).join("");
export const isChange = (row) => row?.kind in SIGNS;

function spansUpTo(spans, room) {
  return spans.map(([text, names]) => {
    const shown = text.slice(0, Math.max(0, room));
    room -= text.length;
    return shown && (names ? h("span", { class: names }, shown) : shown);
  });
}

/** Of a very long line only the start is drawn, until the user asks for the rest or `row.whole` is set. */
function codeOf(row) {
  const hidden = row.whole ? 0 : textOf(row).length - SHORT_LINE_CHARACTERS;
  const more = hidden > 0 && h("button", { class: "more", onclick: showAll }, `Show ${plural(hidden, "more character")}`);
  const ending = row.ending && h("span", { class: "ending" }, row.ending);
  const code = h(TAGS[row.kind] ?? "span", { class: "code" }, spansUpTo(row.spans, more ? SHORT_LINE_CHARACTERS : Infinity), more, ending);

  function showAll() {
    row.whole = true;
    const line = code.parentElement;
    code.replaceWith(codeOf(row));
    line.focus({ preventScroll: true });
  }

  return code;
}

/** `place` is the row's index in its file. The review listens for the taps on all lines. */
export function lineElement(row, place, canComment) {
  const { side, line } = placeOf(row);
  const label = `Comment on ${side === "old" ? "removed " : ""}line ${line}`;
  const numbers = h("span", { class: "numbers", role: canComment && "button", "aria-label": canComment && label }, h("span", {}, String(row.old ?? "")), h("span", {}, String(row.new ?? "")));
  const sign = h("span", { class: "sign", "aria-hidden": "true" }, SIGNS[row.kind]);
  return h("div", { class: `line ${row.kind}`, tabindex: -1, "data-row": place }, numbers, sign, codeOf(row));
}

export function foldElement(row, place, open) {
  const words = row.count ? plural(row.count, "unchanged line") : "The rest of the file";
  return h("button", { class: "fold", "aria-expanded": "false", "data-row": place, onclick: open }, h("span", {}, words), row.heading && h("span", { class: "heading" }, row.heading));
}

/** Draws a line whole, and marks where it has the text that was searched for. */
export function markMatch(element, row, sought) {
  row.whole = true;
  fill(element, [...element.children].slice(0, -1), codeOf(row));
  const from = textOf(row).toLowerCase().indexOf(sought.toLowerCase());
  const [range, texts] = [new Range(), document.createTreeWalker(element.lastChild, NodeFilter.SHOW_TEXT)];
  for (let passed = 0, to = from + sought.length; from >= 0 && passed < to && texts.nextNode(); passed += texts.currentNode.length) {
    if (passed <= from) range.setStart(texts.currentNode, Math.min(from - passed, texts.currentNode.length));
    range.setEnd(texts.currentNode, Math.min(to - passed, texts.currentNode.length));
  }
  CSS.highlights?.set("match", new Highlight(range));
  return from >= 0 ? range : element;
}
