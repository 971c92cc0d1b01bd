// One file of a review. Its rows are fetched when it comes near the view, and are drawn in blocks.

import { get } from "../api.js";
import { fillIfChanged, h, partsByKey } from "../dom.js";
import { plural, sentence } from "../format.js";
import { canChange, isLive } from "../live.js";
import { toast } from "../overlays.js";
import { lineCounts } from "../rows.js";
import { commentCard } from "./comments.js";
import { foldElement, lineElement } from "./lines.js";

const BLOCK_ROWS = 60;
// A file with a longer patch starts closed, and costs nothing until it is opened.
const MAX_OPEN_LINES = 2000;

const heightOf = (rows) => `calc(${rows} * var(--row))`;
export const countsOf = ({ path, added, removed }) => (added === null ? h("span", { class: "counts" }, path.endsWith("/") ? "repository" : "binary") : lineCounts(added, removed));

export const commentCount = (count) => count > 0 && h("span", { class: "badge busy", role: "img", "aria-label": plural(count, "comment") }, String(count));

export function pathOf({ path, old_path }) {
  const name = path.search(/[^/]*\/?$/);
  return h("span", { class: "path" }, h("small", {}, old_path && `${old_path} → `, path.slice(0, name)), h("strong", {}, path.slice(name)));
}

export class FileView {
  /** `{ facts, rows }`, once they have been fetched. */
  content = null;
  #isOpen;
  #wasRead;
  #wasOffline = !isLive();
  #remarks = [];
  #placed = new Map();
  #openedFolds = [];
  #loading = null;
  #problem = null;
  #blocks = [];
  #parts = null;

  constructor(review, lazy, file) {
    Object.assign(this, { review, lazy, file });
    this.#wasRead = review.read.has(file.path);
    this.#isOpen = !this.#wasRead && file.patch_lines <= MAX_OPEN_LINES;
    this.element = lazy.add(h("section", { class: "file", "aria-label": file.path }), this.#guessedHeight(), () => this.#children());
  }

  get isOpen() {
    return this.#isOpen;
  }

  #guessedHeight() {
    return `calc(var(--target) + 2px + ${heightOf(this.#isOpen ? this.file.patch_lines : 0)})`;
  }

  /** `remarks` are the comments and the drafts on this file. */
  update(remarks) {
    const isRead = this.review.read.has(this.file.path);
    if (isRead !== this.#wasRead) this.setOpen(!(this.#wasRead = isRead));
    this.element.classList.toggle("new", this.review.marked.includes(this.file.path));
    if (this.#problem && isLive() && this.#wasOffline) this.#retry();
    this.#wasOffline = !isLive();
    if (JSON.stringify(remarks) === JSON.stringify(this.#remarks)) return;
    this.#remarks = remarks;
    this.#draw();
  }

  setOpen(isOpen) {
    this.#isOpen = isOpen;
    if (!this.lazy.isDrawn(this.element)) return void (this.element.style.height = this.#guessedHeight());
    this.lazy.draw(this.element);
  }

  /** A file that closes while its name is held at the top stays in view. */
  #toggle(change) {
    const isHeld = this.element.getBoundingClientRect().top < this.lazy.scroller.getBoundingClientRect().top;
    change();
    if (isHeld) this.element.scrollIntoView();
  }

  toggleRead() {
    if (canChange()) this.#toggle(() => this.review.markRead(this.file.path, !this.#wasRead));
  }

  toggleOpen() {
    this.#toggle(() => this.setOpen(!this.#isOpen));
  }

  dispose() {
    for (const element of [this.element, ...this.#blocks]) this.lazy.remove(element);
  }

  #draw() {
    this.#place();
    if (!this.lazy.isDrawn(this.element)) return;
    this.lazy.keepingPlace(() => {
      for (const block of this.#blocks) if (this.lazy.isDrawn(block)) this.lazy.draw(block);
      this.lazy.draw(this.element);
    });
  }

  #children() {
    const { file } = this;
    this.#parts ??= {
      name: h("button", { class: "name", "data-action": `open ${file.path}`, onclick: () => this.toggleOpen() }),
      tick: h("input", { type: "checkbox", "aria-label": `${file.path} has been read`, disabled: !canChange(), onchange: () => this.toggleRead() }),
      head: h("div", { class: "file-head" }),
      top: h("div"),
    };
    const { name, tick, head, top } = this.#parts;
    if (!head.firstChild) head.append(h("h3", {}, name), h("label", { class: "tick" }, tick, "Read"));
    const count = this.#remarks.length;
    fillIfChanged(name, count, () => [pathOf(file), commentCount(count), countsOf(file)]);
    name.setAttribute("aria-expanded", String(this.#isOpen));
    tick.checked = this.#wasRead;
    if (!this.#isOpen) return head;
    if (!this.#problem) this.load();
    const placed = new Set([...this.#placed.values()].flat());
    const apart = this.content || this.#problem ? this.#remarks.filter((remark) => !placed.has(remark)) : [];
    fillIfChanged(top, [this.content?.facts, apart, this.#problem?.message], () => [
      this.content?.facts.length > 0 && h("p", { class: "fact" }, sentence(this.content.facts.join(", "))),
      !this.content && !this.#problem && h("p", { class: "fact" }, "Loading…"),
      apart.map((remark) => commentCard(this.review, remark, { apart: true })),
      this.#problem && h("p", { class: "fact" }, this.#problem.message, h("button", { class: "button quiet", onclick: () => this.#retry() }, "Try again")),
    ]);
    top.style.minHeight = this.content ? "" : heightOf(file.patch_lines);
    return [head, top, this.#blocks];
  }

  #retry() {
    this.#problem = this.#loading = null;
    this.#draw();
  }

  /** Resolves once the rows are there, or could not be fetched. */
  load() {
    return (this.#loading ??= this.#fetch(this.#openedFolds).catch((error) => {
      this.#problem = error;
      this.#draw();
    }));
  }

  async #fetch(folds) {
    const { key, since_review } = this.review.shown;
    const query = { key, since_review, path: this.file.path, checksum: this.file.checksum, opened: folds.join(",") };
    const content = await get(this.review.path("review-file", query));
    this.#openedFolds = folds;
    this.lazy.keepingPlace(() => this.#setContent(content));
  }

  #setContent(content) {
    for (const block of this.#blocks) this.lazy.remove(block);
    const { rows } = (this.content = content);
    const wereDrawn = this.#blocks.map((block) => this.lazy.isDrawn(block));
    const heights = this.#blocks.map((block) => block.style.height);
    const widest = rows.reduce((most, row) => Math.max(most, row.old ?? 0, row.new ?? 0), 0);
    this.element.style.setProperty("--digits", Math.max(2, String(widest).length));
    this.#place();
    this.#blocks = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, number) => {
      const places = rows.slice(number * BLOCK_ROWS, (number + 1) * BLOCK_ROWS).map((_, offset) => number * BLOCK_ROWS + offset);
      const lines = partsByKey((place) => this.#rowElement(place));
      const cards = partsByKey((key) => commentCard(this.review, JSON.parse(key)));
      const block = this.lazy.add(h("div", { class: "block" }), heights[number] || heightOf(places.length), () => {
        const remarks = places.map((place) => this.#placed.get(place) ?? []);
        const drawn = cards(remarks.flat().map((remark) => JSON.stringify(remark)));
        return lines(places).map((line, offset) => [line, drawn.splice(0, remarks[offset].length)]);
      });
      if (wereDrawn[number] ?? number === 0) this.lazy.draw(block);
      return block;
    });
    if (this.lazy.isDrawn(this.element)) this.lazy.draw(this.element);
  }

  #rowElement(place) {
    const row = this.content.rows[place];
    return row.kind === "fold" ? foldElement(row, place, () => this.#openFold(place)) : lineElement(row, place, this.canCommentOn(row));
  }

  /** The lines open below the row before them, which stays where it is. */
  async #openFold(place) {
    try {
      await this.#fetch([...this.#openedFolds, this.content.rows[place].first]);
    } catch (error) {
      return toast(error.message, { problem: true });
    }
    this.rowElement(place)?.focus({ preventScroll: true });
  }

  /** Since the last review, a removed line is one of that review, which a comment cannot name. */
  canCommentOn(row) {
    return canChange() && !(row.kind === "removed" && this.review.shown.since_review);
  }

  /** The index of the row that has this line, or -1. */
  indexOf({ side, line }) {
    return this.content.rows.findIndex((row) => row[side] === line);
  }

  #place() {
    this.#placed = new Map();
    for (const remark of this.content ? this.#remarks : []) {
      const isShown = remark.checksum === this.file.checksum && !(remark.side === "old" && this.review.shown.since_review);
      const place = isShown ? this.indexOf(remark) : -1;
      if (place >= 0) this.#placed.set(place, [...(this.#placed.get(place) ?? []), remark]);
    }
  }

  /** Draws a row, if there is one at this index, or with -1 the file's name. */
  rowElement(place) {
    this.lazy.draw(this.element);
    if (place < 0) return this.#parts.name;
    const block = this.#blocks[Math.floor(place / BLOCK_ROWS)];
    if (block) this.lazy.draw(block);
    return block?.querySelector(`[data-row="${place}"]`);
  }
}
