// Keeps only what is near the view in the document, so that a change of any size scrolls like a small one.

import { fill } from "../dom.js";

const NEAR = "150% 0px";

/** The parts of a scrolling element. A part that is far from the view is empty, and keeps its height. */
export class LazyParts {
  #parts = new WeakMap();
  #drawn = new WeakSet();
  #observer;
  #keeping = false;

  constructor(scroller) {
    this.scroller = scroller;
    this.#observer = new IntersectionObserver((entries) => this.keepingPlace(() => this.#follow(entries)), { root: scroller, rootMargin: NEAR });
  }

  /** `draw` gives the part's children. `height` is a guess in CSS, until it has been drawn. */
  add(element, height, draw) {
    element.style.height = height;
    this.#parts.set(element, draw);
    this.#observer.observe(element);
    return element;
  }

  remove(element) {
    this.#observer.unobserve(element);
  }

  isDrawn(element) {
    return this.#drawn.has(element);
  }

  draw(element) {
    this.#drawn.add(element);
    element.style.height = "";
    fill(element, this.#parts.get(element)());
  }

  /** The first of the elements that match which reaches into the view, or is below it. */
  firstInView(selector, inset = 0) {
    const top = this.scroller.getBoundingClientRect().top + inset;
    return [...this.scroller.querySelectorAll(selector)].find((element) => element.getBoundingClientRect().bottom > top + 1);
  }

  /** Makes a change without moving what is in view. Safari has no `overflow-anchor`, which would do that. */
  keepingPlace(change) {
    if (this.#keeping || !this.scroller.scrollTop) return change();
    const { bottom } = this.scroller.getBoundingClientRect();
    const anchors = [".line", ".block", ".file"].map((selector) => this.firstInView(selector)).filter(Boolean);
    const before = anchors.map((anchor) => [anchor, anchor.getBoundingClientRect().top]).filter(([, top]) => top < bottom);
    this.#keeping = true;
    try {
      change();
    } finally {
      this.#keeping = false;
    }
    const [anchor, top] = before.find(([element]) => element.isConnected) ?? [];
    const moved = anchor && anchor.getBoundingClientRect().top - top;
    if (moved) this.scroller.scrollTop += moved;
  }

  #follow(entries) {
    const latest = [...new Map(entries.map((entry) => [entry.target, entry])).values()].filter(({ target }) => target.isConnected);
    const far = latest.filter(({ target, isIntersecting }) => !isIntersecting && this.isDrawn(target) && !target.contains(document.activeElement));
    for (const [element, height] of far.map(({ target }) => [target, target.getBoundingClientRect().height])) {
      this.#drawn.delete(element);
      element.style.height = `${height}px`;
      fill(element);
    }
    for (const { target, isIntersecting } of latest) if (isIntersecting && !this.isDrawn(target)) this.draw(target);
  }
}
