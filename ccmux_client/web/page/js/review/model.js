// What a review knows: the work that is shown, the work as it is now, the comments and the files that have been read.
//
// The work that is shown changes only when the user asks, so nothing moves while it is being read.

import { post } from "../api.js";
import { redraw } from "../live.js";
import { loader } from "../loader.js";
import { toast } from "../overlays.js";
import { commentDrafts } from "./comments.js";

// An edit from outside causes no event.
const POLL_MS = 2000;

const checksums = ({ files }) => new Map(files.map((file) => [file.path, file.checksum]));

/** The paths whose changes differ between two versions of the work, including those that only one of them has. */
function differingPaths(...versions) {
  const [one, other] = versions.map(checksums);
  return [...new Set([...other.keys(), ...one.keys()])].filter((path) => one.get(path) !== other.get(path));
}

export class Review {
  shown = null;
  latest = null;
  /** The paths that have changed since `shown`, and those that had when the user last asked for what is new. */
  news = [];
  marked = [];
  comments = [];
  read = new Set();
  /** The tree that this page has merged, and its target. The next answer may take a while to say so. */
  landing = null;
  #sinceReview = false;
  #changes = 0;
  #marking = 0;
  #marks = Promise.resolve();
  /** Where each comment is in the work that is shown. The server says only where it is in the latest. */
  #places = new Map();
  #load = loader((latest) => this.#ask(latest), { pollMs: POLL_MS });

  /** `subject` names the session or the task, and `path(name, query)` gives one of its routes. */
  constructor(subject, path) {
    Object.assign(this, { subject, path });
  }

  #ask(latest) {
    return this.path("review", { since_review: this.#sinceReview, known: latest?.version ?? "", asked: this.#changes, shown: this.shown?.key ?? "" });
  }

  /** Asks again if `signs` of a change differ from the last time. Returns the `problem` and its `buttons`, if any. */
  update(signs) {
    const { value, ...refusal } = this.#load([signs, this.#changes]);
    // An answer to an earlier question would undo what the user has done since.
    if (value && value !== this.latest && value.asked === this.#changes && !this.#marking) this.#receive(value);
    return refusal;
  }

  #receive(latest) {
    const { shown } = this;
    Object.assign(this, { latest, comments: latest.comments, news: shown ? differingPaths(shown, latest) : [] });
    const isOtherView = latest.since_review !== shown?.since_review;
    if (isOtherView) this.marked = [];
    const isFinished = latest.since_review && !latest.files.length && latest.tree === shown?.tree;
    const isFirstWork = !shown?.files.length && !latest.since_review;
    if (isOtherView || isFinished || isFirstWork || latest.landed || !this.news.length) return this.#show();
    this.#takeOverUnchanged();
  }

  #show() {
    Object.assign(this, { shown: this.latest, news: [], read: new Set() });
    this.#takeOverUnchanged();
  }

  #takeOverUnchanged() {
    const [news, files] = [new Set(this.news), checksums(this.shown)];
    this.read = new Set([...[...this.read].filter((path) => news.has(path)), ...this.latest.read.filter((path) => !news.has(path))]);
    for (const { id, path, side, line, outdated } of this.comments) {
      if (!news.has(path)) this.#places.set(id, { path, side, line, outdated, checksum: files.get(path) });
    }
  }

  showNews() {
    this.marked = this.news;
    this.#show();
    redraw();
  }

  get sinceReview() {
    return this.#sinceReview;
  }

  set sinceReview(wanted) {
    this.#sinceReview = wanted;
    this.refresh();
  }

  get landed() {
    return this.shown.landed || this.shown.tree === this.landing?.tree;
  }

  /** The comments and the drafts. Each is at its line if its file is shown with its `checksum`. */
  remarks() {
    return [...this.comments.map((comment) => ({ ...comment, ...this.#places.get(comment.id) })), ...commentDrafts(this)];
  }

  refresh() {
    this.#changes += 1;
    redraw();
  }

  added(comment, { path, side, line, checksum }) {
    this.comments = [...this.comments.filter(({ id }) => id !== comment.id), comment];
    this.#places.set(comment.id, { path, side, line, checksum });
    this.refresh();
  }

  removed(removedId) {
    this.comments = this.comments.filter(({ id }) => id !== removedId);
    this.refresh();
  }

  sent(comments) {
    this.comments = this.comments.map((comment) => comments.find(({ id }) => id === comment.id) ?? comment);
    this.refresh();
  }

  merged(tree, target) {
    this.landing = { tree, target };
    this.refresh();
  }

  /** The mark shows at once. Marks are sent in their order, and one that is refused is taken back. */
  markRead(path, read) {
    const body = { tree: this.shown.tree, path, read };
    const mark = (wanted) => (wanted ? this.read.add(path) : this.read.delete(path));
    mark(read);
    this.#marking += 1;
    this.#marks = this.#marks.then(async () => {
      await post(this.path("mark-read"), body).catch((error) => {
        mark(!read);
        toast(error.message, { problem: true });
      });
      this.#marking -= 1;
      this.refresh();
    });
    redraw();
  }
}
