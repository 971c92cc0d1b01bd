// Moves through a review by line, hunk and file. The place is the line that has the focus, or else the first in view.

import { isChange } from "./lines.js";

// A file's name is held above its lines.
const HELD_PX = 46;

export class Moves {
  views = [];
  #last = null;
  #turn = Promise.resolve();

  constructor(lazy) {
    this.lazy = lazy;
  }

  /** The file's view and the row's index for an element in a file. The index is -1 outside its rows. */
  placeOf(element) {
    const section = element?.closest(".file");
    return { view: this.views.find((view) => view.element === section), place: Number(element?.closest("[data-row]")?.dataset.row ?? -1) };
  }

  #isInView(element) {
    if (!element?.closest(".file") || !this.lazy.scroller.contains(element)) return false;
    const [box, { top, bottom }] = [element, this.lazy.scroller].map((one) => one.getBoundingClientRect());
    return box.bottom > top && box.top < bottom;
  }

  current() {
    const chosen = [document.activeElement, this.#last].find((element) => this.#isInView(element));
    if (chosen) return this.placeOf(chosen);
    const section = this.lazy.firstInView(".file", HELD_PX / 2);
    const line = this.lazy.scroller.scrollTop && this.lazy.firstInView("[data-row]", HELD_PX);
    return this.placeOf(line && section?.contains(line) ? line : section);
  }

  /** Brings a row, or with -1 a file's name, into view. Returns its element. */
  show(view, place, { block = "center", focus = true } = {}) {
    if (place >= 0 && !view.isOpen) view.setOpen(true);
    const element = view.rowElement(place);
    if (place < 0) view.element.scrollIntoView({ block: block === "nearest" ? block : "start" });
    else element.scrollIntoView({ block });
    if (focus) element.focus({ preventScroll: true });
    this.#last?.classList.remove("current");
    (this.#last = element).classList.add("current");
    return element;
  }

  /** A move may have to fetch a file, and the next one starts from where that one ends. */
  inTurn(move) {
    this.#turn = this.#turn.then(move, move);
  }

  toFile(step) {
    this.inTurn(() => {
      const view = this.views[this.views.indexOf(this.current().view) + step];
      if (view) this.show(view, -1);
    });
  }

  toLine(step) {
    this.inTurn(() => this.#toRow(step, () => true, "nearest"));
  }

  toHunk(step) {
    this.inTurn(() => this.#toRow(step, (rows, place) => isChange(rows[place]) && !isChange(rows[place - 1]), "center"));
  }

  /** Closed files are passed over. */
  async #toRow(step, isWanted, block) {
    const { view: first, place: from } = this.current();
    for (let number = this.views.indexOf(first), view; (view = this.views[number]); number += step) {
      if (!view.isOpen) continue;
      await view.load();
      if (!view.content) return this.show(view, -1);
      const { rows } = view.content;
      const start = view === first ? from + step : step > 0 ? 0 : rows.length - 1;
      for (let place = start; rows[place]; place += step) if (isWanted(rows, place)) return this.show(view, place, { block });
    }
  }
}
