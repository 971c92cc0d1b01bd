// The sheets that accept, merge, push or sync the work of a review. The first three name the tree that was shown, so no
// other work can land.

import { get, post } from "../api.js";
import { explainIn } from "../buttons.js";
import { h } from "../dom.js";
import { named, plural } from "../format.js";
import { canChange } from "../live.js";
import { field, openSheet, tickBox, toast } from "../overlays.js";
import { taskPath } from "../tasks.js";
import { unsentWarning } from "./comments.js";

/** What has not been sent, and what could not be shown. The user must tick a box for the latter. */
function warnings(review) {
  const { cut } = review.shown.unseen;
  const { unread } = review.latest.unseen;
  const unseen = cut.length > 0 && [
    h("p", { class: "notice waiting" }, `The page has shown only the start of some very long lines in ${named(cut)}.`),
    tickBox("Take what was not shown too", h("input", { type: "checkbox", required: true })),
  ];
  return [unsentWarning(review), unread > 0 && h("p", { class: "note" }, `${plural(unread, "file")} not marked as read.`), unseen];
}

/** If the work has changed, the sheet closes, so that the user sees the notice about that. */
const explainOrClose = (review, element, inputs) => (error, close) => {
  review.refresh();
  if (!["tree_changed", "task_work_changed"].includes(error.problem)) return explainIn(element, inputs)(error);
  close();
  toast(error.message, { problem: true });
  return null;
};

export function openAcceptSheet(review, task) {
  const { tree } = review.shown;
  const then = task.pr ? " It is then pushed for a pull request." : task.merge ? ` It is then merged${task.target ? ` into ${task.target}` : ""}.` : "";
  const rivals = task.group ? " The other agents' tasks for it are cancelled." : "";
  const fields = h("div", { class: "fields" }, h("p", {}, task.title), h("p", { class: "note" }, `This accepts the work as it is shown.${then}${rivals}`), warnings(review));

  async function submit() {
    const { notes } = await post(taskPath(task, "accept-tree"), { tree });
    review.refresh();
    return ["Accepted", notes];
  }

  openSheet({ title: `Accept task ${task.id}`, fields, verb: "Accept", working: "Accepting…", submit, explain: explainOrClose(review, fields) });
}

export async function openMergeSheet(review, { info, name }) {
  const { tree } = review.shown;
  const plan = await get(review.path("merge-plan")).catch((error) => toast(error.message, { problem: true }));
  if (!plan || !canChange() || document.querySelector("dialog[open]")) return;
  const needed = { required: true, pattern: ".*\\S.*", placeholder: "Needed, since some changes are not committed" };
  const message = h("input", plan.uncommitted ? needed : { placeholder: "Optional, for a squashed commit" });
  const into = h("input", { autocapitalize: "none", autocomplete: "off", spellcheck: "false" });
  const intoField = field("Branch to merge into", into);
  const squash = h("input", { type: "checkbox" });
  const then = plan.check ? [", runs the check ", h("code", {}, plan.check), ", and merges if that passes."] : " and merges it. The project has no check.";
  const note = h("p", { class: "note" }, `This rebases ${info.branch} on ${plan.target ?? "the branch that you name"}`, then);
  const fields = h("div", { class: "fields" }, note, warnings(review), field("Commit message", message), intoField, tickBox("Squash into one commit", squash));
  intoField.hidden = Boolean(plan.target);
  into.required = !plan.target;

  async function submit() {
    const done = await post(review.path("merge"), { message: message.value.trim(), into: into.value.trim(), squash: squash.checked, tree });
    review.merged(tree, done.target);
    return [done.already ? `${done.target} already has all of ${done.branch}` : `Merged ${done.branch} into ${done.target}`, done.notes];
  }

  openSheet({ title: `Merge ${name}`, fields, verb: "Merge", working: "Checking…", submit, explain: explainOrClose(review, fields, { message, into }) });
}

/** `pull` is the pull request that is open for this work, if there is one. */
export function openPullRequestSheet(review, pull) {
  const { tree, branch } = review.shown;
  const message = h("input", { placeholder: "Needed if some changes are not committed" });
  const draft = h("input", { type: "checkbox" });
  const note = h("p", { class: "note" }, `This runs the project’s check on the work as it is shown, and pushes ${branch} if that passes.`);
  const fields = h("div", { class: "fields" }, note, warnings(review), field(pull ? "Commit message" : "Title and commit message", message), !pull && tickBox("Open it as a draft", draft));

  async function submit() {
    const { said, notes } = await post(review.path("pull-request"), { message: message.value.trim(), draft: draft.checked, tree });
    review.refresh();
    return [said[0].toUpperCase() + said.slice(1), notes];
  }

  const title = pull ? `Update pull request #${pull.number}` : "Open a pull request";
  openSheet({ title, fields, verb: "Push", working: "Checking…", submit, explain: explainOrClose(review, fields, { message }) });
}

export function openSyncSheet(review) {
  const { branch } = review.shown;
  const fields = h("div", { class: "fields" }, h("p", { class: "note" }, `This fetches, and brings ${branch} up to date with its base on the remote. It pushes nothing.`));

  async function submit() {
    const { said, notes } = await post(review.path("sync"));
    review.refresh();
    return [said, notes];
  }

  openSheet({ title: `Sync ${branch}`, fields, verb: "Sync", working: "Syncing…", submit, explain: explainOrClose(review, fields) });
}
