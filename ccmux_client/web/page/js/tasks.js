// Lists tasks, and adds one.

import { get, post, sessionPath } from "./api.js";
import { explainIn, plainButton } from "./buttons.js";
import { fill, fillIfChanged, h, partsByKey } from "./dom.js";
import { draftOf, saveDraft, startDraft } from "./drafts.js";
import { canChange, state } from "./live.js";
import { field, openSheet, tickBox, toast } from "./overlays.js";
import { outsideLink, pullRequestText } from "./pulls.js";

const DRAFT = "new task";
const TONES = { running: "busy", checking: "busy", needs_input: "waiting", in_review: "waiting", failed: "failed", done: "done" };
const UNATTENDED = { "As my config says": null, "Yes: in a sandbox, with no questions": true, "No: the agent asks": false };
const AS_CODE = { autocapitalize: "none", autocomplete: "off", spellcheck: "false" };

export const taskPath = ({ id, host }, name, query = {}) => `/api/tasks/${id}/${name}?${new URLSearchParams({ host: host ?? "", ...query })}`;
export const taskBadge = (task) => h("span", { class: `badge ${task.is_with_forge ? "busy" : (TONES[task.state] ?? "")}` }, task.word);

export function taskButtons(task) {
  const usable = task.buttons.filter(({ kind }) => canChange() || kind === "output");
  return usable.map((button) => plainButton(button, { style: "quiet", about: `task: ${task.title}` }));
}

function taskRow(task, linked) {
  const attempt = task.attempts > 1 && `attempt ${task.attempts} of ${task.max_attempts}`;
  const landing = task.pr ? !task.pull_request && "as a pull request" : task.merge && "merges when done";
  const place = [linked && (task.session ?? task.branch), task.issue && `issue #${task.issue}`, attempt, task.state !== "done" && landing];
  const href = task.review_href ?? (linked && (task.uid in state.sessions ? `#/session/${task.uid}` : task.own_page));
  const row = h(
    href ? "a" : "div",
    { class: "row", href },
    h("span", { class: "name" }, task.title),
    h("span", { class: "place" }, taskBadge(task), " ", place.filter(Boolean).join(" · ")),
    pullRequestText(task.pull_request),
    task.details.map((line) => h("span", { class: "place detail" }, line)),
    (task.reason ?? task.answer) && h("span", { class: "summary" }, task.reason ?? task.answer),
    task.can_accept && task.reason && task.answer && h("span", { class: "summary said" }, task.answer),
  );
  const buttons = taskButtons(task);
  if (task.pull_request?.href) buttons.unshift(outsideLink(task.pull_request.href, { class: "button quiet" }, `Open #${task.pull_request.number}`));
  return [row, buttons.length > 1 ? h("div", { class: "task-buttons" }, buttons) : buttons];
}

export function taskList({ linked }) {
  const element = h("ul", { class: "list tasks" });
  const items = partsByKey(() => h("li"));
  return {
    element,
    update(tasks) {
      const shown = items(tasks.map((task) => `${task.host}:${task.id}`));
      tasks.forEach((task, place) => fillIfChanged(shown[place], [task, task.uid in state.sessions], () => taskRow(task, linked)));
      fill(element, shown);
    },
  };
}

/** Each choice's value is the route that adds the task. */
function targetChoices(projects) {
  const sessions = Object.values(state.sessions).filter((view) => !view.stale && view.info.state !== "exited");
  return [
    ["A new worktree", projects.map(({ title, path }) => h("option", { value: path }, `New worktree of ${title}`))],
    ["A session", sessions.map((view) => h("option", { value: sessionPath(view.info.uid, "tasks") }, view.name))],
  ].map(([label, options]) => options.length > 0 && h("optgroup", { label }, options));
}

export async function openTaskSheet(uid) {
  const projects = await get("/api/projects").catch((error) => toast(error.message, { problem: true }));
  if (!projects || !state.device || document.querySelector("dialog[open]")) return;
  const text = h("textarea", { rows: 4, required: true });
  const target = h("select", { required: true }, targetChoices(projects));
  const branch = h("input", { ...AS_CODE, placeholder: "fix-login" });
  const check = h("input", { ...AS_CODE, placeholder: "The project’s own, if it has one" });
  const [merge, pr, reviewByMe, sandbox, remove] = Array.from({ length: 5 }, () => h("input", { type: "checkbox" }));
  const unattended = h("select", {}, Object.keys(UNATTENDED).map((label) => h("option", {}, label)));
  const [cost, tokens, minutes] = [[0.01, "any"], [1, 1], [1, "any"]].map(([min, step]) => h("input", { type: "number", min, step, placeholder: "No limit" }));
  const branchField = field("Branch", branch);
  const removeBox = tickBox("Remove its worktree once merged", remove);
  const ofWorktree = h("div", { class: "fields" }, field("Unattended", unattended), tickBox("Run it in a sandbox", sandbox));
  const limits = h("div", { class: "limits", role: "group", "aria-label": "Limits" }, field("US dollars", cost), field("Tokens", tokens), field("Minutes", minutes));
  const more = h("details", { class: "more-options" }, h("summary", {}, "More options"), h("div", { class: "fields" }, ofWorktree, limits));
  more.addEventListener("invalid", () => (more.open = true), true);
  merge.addEventListener("change", () => (pr.checked &&= !merge.checked));
  pr.addEventListener("change", () => (merge.checked &&= !pr.checked));
  text.value = draftOf(DRAFT).text;
  if (uid) target.value = sessionPath(uid, "tasks");
  showWhatApplies();

  function showWhatApplies() {
    branch.required = projects.some(({ path }) => path === target.value);
    branchField.hidden = ofWorktree.hidden = !branch.required;
    removeBox.hidden = !(branch.required && (merge.checked || pr.checked));
  }

  async function submit() {
    const numberIn = (input, factor = 1) => (input.value ? input.valueAsNumber * factor : null);
    const body = {
      ...draftOf(DRAFT),
      ...{ check: check.value.trim(), merge: merge.checked, pr: pr.checked, review_by_me: reviewByMe.checked },
      ...{ max_cost: numberIn(cost), max_tokens: numberIn(tokens), max_time: numberIn(minutes, 60) },
      ...(branch.required && { worktree: branch.value.trim(), sandbox: sandbox.checked, unattended: UNATTENDED[unattended.value], remove: !removeBox.hidden && remove.checked }),
    };
    const { notes } = await post(target.value, body);
    saveDraft(DRAFT, { text: "" });
    return ["Task added", notes];
  }

  const fields = h(
    "div",
    { class: "fields", oninput: () => startDraft(DRAFT, text.value), onchange: showWhatApplies },
    field("What is to be done", text),
    field("Who does it", target),
    branchField,
    field("Command that checks it", check),
    tickBox("Wait for my review", reviewByMe),
    tickBox("Merge when it is done", merge),
    tickBox("Land it as a pull request", pr),
    removeBox,
    more,
  );
  openSheet({ title: "Add a task", fields, verb: "Add task", working: "Adding…", submit, explain: explainIn(fields) });
}
