// The review of a session's or a task's work: the list of files, their changes, and the buttons that end a review.

import { post, sessionPath } from "../api.js";
import { remedies } from "../buttons.js";
import { emptyState, fill, fillIfChanged, h, icon, iconButton, partsByKey, setText } from "../dom.js";
import { named, plural, sentence } from "../format.js";
import { canChange, state } from "../live.js";
import { report, tickBox, toast } from "../overlays.js";
import { pullRequestLine } from "../pulls.js";
import { lineCounts } from "../rows.js";
import { taskPath } from "../tasks.js";
import { commentCard, isUnsent, openCommentSheet, openSendSheet } from "./comments.js";
import { commentCount, countsOf, FileView, pathOf } from "./file.js";
import { openAcceptSheet, openMergeSheet, openPullRequestSheet, openSyncSheet } from "./landing.js";
import { LazyParts } from "./lazy.js";
import { placeOf, textOf } from "./lines.js";
import { Review } from "./model.js";
import { Moves } from "./moves.js";
import { searchBar } from "./search.js";

const KEYS = "j k line · n p hunk · ] [ file · c comment · m read · o open · / search · f files";

function tasksOf({ repository, branch, uid }, host) {
  const isOfWork = (task) => (task.repository ? task.repository === repository && task.branch === branch : task.uid === uid);
  return state.tasks.filter((task) => task.host === host && isOfWork(task));
}

function reviewView(review) {
  const [head, list, others, foot] = [h("div", { class: "review-head" }), h("div"), h("div", { class: "others" }), h("div", { class: "review-foot" })];
  const scroller = h("div", { class: "review-files", role: "region", "aria-label": "Changes", tabindex: 0, onclick }, head, list, others, foot);
  const lazy = new LazyParts(scroller);
  const moves = new Moves(lazy);
  const search = searchBar(review, moves);
  const progress = h("span");
  const filesButton = h("button", { class: "button files", "aria-expanded": "false", onclick: () => showIndex(!isIndexOpen()) }, icon("list"), h("span", { class: "for-screen-readers" }, "Files: "), progress);
  const moveButtons = [["up", "Previous hunk", () => moves.toHunk(-1)], ["down", "Next hunk", () => moves.toHunk(1)], ["last", "Next file", () => moves.toFile(1)]];
  const tools = h("div", { class: "tools" }, filesButton, h("span", { class: "keys note" }, KEYS), iconButton("search", "Search", search.open), moveButtons.map((button) => iconButton(...button)));
  const entries = h("ul");
  const index = h("nav", { class: "index", "aria-label": "Files" }, entries);
  const [news, actions] = [h("div", { class: "news", role: "status" }), h("div", { class: "actions" })];
  const element = h("div", { class: "review" }, search.element, tools, h("div", { class: "review-body" }, index, scroller, news), actions);
  const since = h("input", { type: "checkbox", onchange: () => (review.sinceReview = since.checked) });
  const [sinceBox, status] = [tickBox("Only what changed since my last review", since), h("div")];
  const sync = h("button", { class: "button quiet", onclick: () => openSyncSheet(review) }, "Sync with the remote…");
  const views = partsByKey((key) => new FileView(review, lazy, JSON.parse(key)[0]));
  const links = partsByKey((view) => h("li", {}, h("a", { href: location.hash, onclick: (click) => goToFile(click, view) })));
  const indexOf = new Map();
  let shown = null;
  let drawn = null;

  const isIndexOpen = () => filesButton.getAttribute("aria-expanded") === "true";

  function showIndex(wanted) {
    filesButton.setAttribute("aria-expanded", String(wanted));
    element.classList.toggle("with-index", wanted);
    if (wanted) indexOf.get(moves.current().view)?.focus();
  }

  function goToFile(click, view) {
    click.preventDefault();
    showIndex(false);
    view.setOpen(true);
    moves.show(view, -1);
  }

  function commentOn({ view, place }) {
    const row = view?.content?.rows[place];
    if (!row?.spans || !canChange() || document.querySelector("dialog[open]")) return;
    if (!view.canCommentOn(row)) return toast("To comment on a removed line, show all changes.");
    const { tree, base, since_review } = review.shown;
    openCommentSheet(review, { ...placeOf(row), path: view.file.path, checksum: view.file.checksum, tree, base: since_review ? null : base, code: textOf(row) });
  }

  /** A tap on a line comments on it, unless it has selected text. */
  function onclick({ target }) {
    if (target.closest(".line") && !target.closest("button") && !String(getSelection())) commentOn(moves.placeOf(target));
  }

  const keys = {
    j: () => moves.toLine(1),
    k: () => moves.toLine(-1),
    n: () => moves.toHunk(1),
    p: () => moves.toHunk(-1),
    "]": () => moves.toFile(1),
    "[": () => moves.toFile(-1),
    c: () => moves.inTurn(() => commentOn(moves.current())),
    m: () => moves.inTurn(() => moves.current().view?.toggleRead()),
    o: () => moves.inTurn(() => moves.current().view?.toggleOpen()),
    f: () => showIndex(true),
    Escape: () => showIndex(false),
    "/": search.open,
  };
  const keysOnLine = { Enter: keys.c, ArrowDown: keys.j, ArrowUp: keys.k };

  function onKey(event) {
    const action = keys[event.key] ?? (event.target.matches(".line") && keysOnLine[event.key]);
    if (!action || !shown) return;
    event.preventDefault();
    action();
  }

  function showNews() {
    review.showNews();
    const first = moves.views.find(({ file }) => review.marked.includes(file.path));
    if (first) moves.show(first, -1);
  }

  async function finish() {
    if (await report(post(review.path("finish-review"), { tree: review.shown.tree }), "Review finished")) review.refresh();
  }

  function statusLines({ problem, buttons }, info) {
    if (problem && info && !info.branch) return emptyState("No repository here", "Changes are shown for a session whose folder is in git.");
    if (problem) return [h("p", { class: "notice" }, problem), remedies(buttons)];
    if (!shown) return h("p", { class: "activity" }, "Loading…");
    const notes = shown.notes.map((note) => h("p", { class: "notice" }, sentence(note)));
    const none = shown.since_review ? ["Nothing is new", "No file has changed since your last review."] : ["Nothing has changed", "What the agent edits will be here for you to review."];
    if (!shown.files.length) return [notes, emptyState(...none)];
    const total = (name) => shown.files.reduce((sum, file) => sum + file[name], 0);
    const target = info?.work_target ?? review.landing?.target;
    return [
      h("p", { class: "totals" }, `${plural(shown.files.length, "file")} `, lineCounts(total("added"), total("removed")), canChange() && h("span", { class: "note" }, "Tap a line to comment")),
      review.landed && h("p", { class: "notice done" }, `This work has been merged ${target ? `into ${target}` : "already"}. Nothing has changed since.`),
      notes,
    ];
  }

  function drawFiles() {
    const before = moves.views;
    moves.views = views(shown.files.map((file) => JSON.stringify([file, shown.since_review])));
    for (const view of before) if (!moves.views.includes(view)) view.dispose();
    fill(list, moves.views.map((view) => view.element));
    const items = links(moves.views);
    indexOf.clear();
    moves.views.forEach((view, place) => indexOf.set(view, items[place].firstChild));
    fill(entries, items);
  }

  function drawMarks(remarks) {
    const byPath = new Map(remarks.map(({ path }) => [path, []]));
    for (const remark of remarks) byPath.get(remark.path).push(remark);
    for (const [view, link] of indexOf) {
      const { file } = view;
      const [own, isRead] = [byPath.get(file.path) ?? [], review.read.has(file.path)];
      byPath.delete(file.path);
      view.update(own);
      fillIfChanged(link, [own.length, isRead], () => [
        h("span", { class: "mark", role: "img", "aria-label": isRead ? "read" : "not read" }, isRead && "✓"),
        pathOf(file),
        commentCount(own.length),
        countsOf(file),
      ]);
    }
    const rest = [...byPath.values()].flat();
    fillIfChanged(others, rest, () => rest.length > 0 && [h("h3", {}, "Comments on other files"), rest.map((remark) => commentCard(review, remark, { apart: true }))]);
    setText(progress, `${shown.files.filter(({ path }) => review.read.has(path)).length} of ${shown.files.length} read`);
  }

  function drawActions(view, host) {
    const unsent = review.comments.filter(isUnsent).length;
    const tasks = tasksOf(shown, host);
    const task = tasks.find((one) => one.can_accept);
    const pull = [view, ...tasks].map((one) => one?.pull_request).find((one) => one?.is_open);
    const isOpen = !review.landed && (shown.files.length > 0 || shown.since_review);
    const isCurrent = !review.news.length;
    const wanted = [
      unsent ? ["send", `Send ${plural(unsent, "comment")}…`, () => openSendSheet(review)] : isOpen && ["finish", "Finish review", finish],
      isCurrent && isOpen && shown.branch && !task && [`push ${shown.tree} ${pull?.number}`, pull ? "Update PR…" : "Open PR…", () => openPullRequestSheet(review, pull)],
      isCurrent && task && [`accept ${shown.tree}`, "Accept…", () => openAcceptSheet(review, task)],
      isCurrent && isOpen && view?.info.worktree && !pull && task?.state !== "in_review" && [`merge ${shown.tree}`, "Merge…", () => openMergeSheet(review, view)],
    ].filter((button) => button && canChange() && !state.server.demo);
    if (!isCurrent) wanted.push([`show ${review.latest.key}`, "Show what is new", showNews]);
    const primary = unsent && isCurrent ? 0 : wanted.findIndex(([name]) => /^(accept|merge|show) /.test(name) || (pull && name.startsWith("push ")));
    fillIfChanged(actions, [wanted, task?.id], () => wanted.map(([name, label, onclick], place) => h("button", { class: `button ${place === primary ? "primary" : ""}`, "data-action": name, onclick }, label)));
  }

  /** `view` is that of the session, if there is one. The work is fetched again when `signs` change. */
  function update({ view, host, signs }) {
    const refusal = review.update(signs);
    const remarks = review.remarks();
    const marks = JSON.stringify([remarks, [...review.read], state.connection]);
    const about = JSON.stringify([refusal.problem, review.landing, view?.info.work_target]);
    if (review.shown !== shown || drawn?.marks !== marks || drawn.about !== about) {
      drawn = { marks, about };
      const isNew = review.shown !== shown;
      shown = review.shown;
      lazy.keepingPlace(() => {
        fillIfChanged(status, [about, shown?.key, shown?.notes], () => statusLines(refusal, view?.info));
        fill(head, (shown?.reviewed_at || review.sinceReview) && sinceBox, status);
        if (isNew) drawFiles();
        if (shown) drawMarks(remarks);
      });
    }
    if (tools.hidden === Boolean(shown?.files.length)) index.hidden = tools.hidden = !tools.hidden;
    fillIfChanged(news, review.news, () => review.news.length > 0 && h("p", {}, `Changed while this was open: ${named(review.news)}.`));
    fill(foot, shown?.branch && canChange() && !state.server.demo && sync);
    if (shown) drawActions(view, host);
  }

  keyListeners.set(element, onKey);
  return { element, update };
}

const keyListeners = new WeakMap();

addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("dialog, textarea, select, input:not([type=checkbox])");
  if (!isTyping && !event.ctrlKey && !event.metaKey) keyListeners.get(document.querySelector(".review"))?.(event);
});

export function changesTab(uid) {
  const { element, update } = reviewView(new Review(uid, (name, query = {}) => `${sessionPath(uid, name)}?${new URLSearchParams(query)}`));
  return {
    element,
    update(view) {
      const { host, state, state_since, description, branch, lines_added, lines_removed, work } = view.info;
      update({ view, host, signs: [state, state_since, description, branch, lines_added, lines_removed, work] });
    },
  };
}

/** The review of a task's worktree, for a task that has no session left. */
export function taskReviewPage({ id, host }) {
  const review = reviewView(new Review(`${host ?? ""}:${id}`, (name, query) => taskPath({ id, host }, name, query)));
  const [title, place] = [h("h1"), h("p")];
  const back = h("a", { class: "icon-button", href: "#/", "aria-label": "Back to the inbox" }, icon("back"));
  const pull = h("div");
  const element = h("div", { class: "pane session" }, h("header", {}, back, h("div", { class: "titles" }, title, place)), pull, review.element);

  function update() {
    const task = state.tasks.find((one) => one.id === id && one.host === host);
    setText(title, task?.title ?? `Task ${id}`);
    setText(place, [`task ${id}`, task?.branch, task?.word].filter(Boolean).join(" · "));
    fillIfChanged(pull, task?.pull_request, () => pullRequestLine(task?.pull_request));
    review.update({ host, signs: task?.state_since });
  }

  return { element, update };
}
