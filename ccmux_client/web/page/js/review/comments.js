// Comments on lines: how one is shown, written, removed and sent.
//
// A comment that is being written is a draft. Its key names its line and the tree in which that line was shown, so it
// is stored with the right line however the work has changed by then.

import { post } from "../api.js";
import { explainIn } from "../buttons.js";
import { h } from "../dom.js";
import { draftKeys, draftOf, saveDraft, startDraft } from "../drafts.js";
import { plural } from "../format.js";
import { canChange, redraw } from "../live.js";
import { field, openSheet, report } from "../overlays.js";

const PREFIX = "comment ";
const QUOTED_CHARACTERS = 300;

export const isUnsent = (comment) => comment.sent_at === null;
const whereIs = ({ path, side, line }) => `${path}, ${side === "old" ? "removed " : ""}line ${line}`;
const quoted = (code) => h("pre", { class: "quoted" }, code.length > QUOTED_CHARACTERS ? `${code.slice(0, QUOTED_CHARACTERS)}…` : code || " ");

/** The drafts for a review, each with the fields of a comment and its `draftKey`. */
export function commentDrafts(review) {
  const keys = draftKeys().filter((key) => key.startsWith(PREFIX) && draftOf(key).text);
  return keys.map((key) => ({ ...JSON.parse(key.slice(PREFIX.length)), text: draftOf(key).text, draftKey: key })).filter(({ subject }) => subject === review.subject);
}

/** `place` has a line's `path`, `side`, `line` and `code`, the `checksum` of its file, and the `tree` and `base` that were shown. */
export function openCommentSheet(review, place) {
  const { path, side, line, checksum } = place;
  const begun = place.draftKey ? place : commentDrafts(review).find((one) => whereIs(one) === whereIs(place) && one.checksum === checksum);
  const { tree, base, code } = begun ?? place;
  const key = begun?.draftKey ?? PREFIX + JSON.stringify({ subject: review.subject, path, side, line, checksum, tree, base, code: code.slice(0, QUOTED_CHARACTERS + 1) });
  const text = h("textarea", { rows: 4, required: true, autofocus: true, oninput: () => startDraft(key, text.value), onkeydown });
  const fields = h("div", { class: "fields" }, h("p", { class: "note" }, whereIs(place)), quoted(code), field("Comment", text));
  text.value = draftOf(key).text;

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form.requestSubmit();
  }

  async function submit() {
    const draft = draftOf(key);
    const comment = await post(review.path("comment"), { ...draft, path, side, line, tree, base });
    if (draftOf(key).id === draft.id) saveDraft(key, { text: "" });
    review.added(comment, place);
    return ["Comment added"];
  }

  openSheet({ title: "Comment on a line", fields, verb: "Add comment", working: "Adding…", submit }).addEventListener("close", redraw);
}

function buttonsOf(review, comment) {
  const { id, draftKey } = comment;
  const button = (label, onclick) =>
    h("button", { class: "button quiet", type: "button", "aria-label": `${label} the ${draftKey ? "draft" : "comment"} on ${whereIs(comment)}`, "data-action": `${label} ${id ?? draftKey}`, onclick }, label);

  function discard() {
    saveDraft(draftKey, { text: "" });
    redraw();
  }

  async function remove() {
    if (await report(post(review.path("remove-comment"), { id }), "Comment removed")) review.removed(id);
  }

  return draftKey ? [button("Discard", discard), button("Continue", () => openCommentSheet(review, comment))] : button("Remove", remove);
}

/** A comment or a draft. One that stands `apart` from its line names that line and quotes it. */
export function commentCard(review, comment, { apart = false, editable = canChange() } = {}) {
  const { draftKey, outdated, by = "user" } = comment;
  const [word, tone] = draftKey ? ["draft", "waiting"] : isUnsent(comment) ? ["not sent", "busy"] : ["sent", ""];
  const author = by !== "user" && !by.startsWith("device:") && h("span", { class: "note" }, `by ${by}`);
  return h(
    "article",
    { class: "comment", "aria-label": `${draftKey ? "Draft" : "Comment"} on ${whereIs(comment)}` },
    (apart || outdated) && [h("p", { class: "note" }, outdated ? `${comment.path}: this line has gone.` : whereIs(comment)), quoted(comment.code)],
    h("p", { class: "text" }, comment.text),
    h("footer", {}, h("span", { class: `badge ${tone}` }, word), outdated && h("span", { class: "badge waiting" }, "outdated"), author, h("span", { class: "gap" }), editable && buttonsOf(review, comment)),
  );
}

/** For a sheet whose action would leave comments or drafts behind. */
export function unsentWarning(review, { draftsOnly = false } = {}) {
  const [unsent, drafts] = [draftsOnly ? 0 : review.comments.filter(isUnsent).length, commentDrafts(review).length];
  const counts = [unsent && plural(unsent, "comment"), drafts && plural(drafts, "draft")].filter(Boolean).join(" and ");
  return counts && h("p", { class: "notice waiting" }, `${counts} ${unsent + drafts === 1 ? "has" : "have"} not been sent, and this does not send ${unsent + drafts === 1 ? "it" : "them"}.`);
}

export function openSendSheet(review) {
  const body = { id: crypto.randomUUID(), tree: review.shown.tree };
  const cards = review.comments.filter(isUnsent).map((comment) => commentCard(review, comment, { apart: true, editable: false }));
  const note = h("p", { class: "note" }, "The agent gets these as one prompt, with their code. That finishes this review.");
  const fields = h("div", { class: "fields" }, note, unsentWarning(review, { draftsOnly: true }), h("div", { class: "comment-list", tabindex: 0 }, cards));

  async function submit() {
    const { comments, notes } = await post(review.path("send-comments"), body);
    review.sent(comments);
    return [comments.length ? `Sent ${plural(comments.length, "comment")}` : "These comments had been sent already", notes];
  }

  openSheet({ title: "Send the comments", fields, verb: "Send", working: "Sending…", submit, explain: explainIn(fields) });
}
