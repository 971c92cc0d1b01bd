// A session's page: its facts, one of four tabs, its open request, and the prompt.

import { remedies } from "./buttons.js";
import { emptyState, fill, fillIfChanged, h, icon, partsByKey, setText } from "./dom.js";
import { sentence } from "./format.js";
import { canChange, showScreenOf, state } from "./live.js";
import { pullRequestLine } from "./pulls.js";
import { requestCard, requestKey } from "./request.js";
import { stateBadge } from "./rows.js";
import { openTaskSheet, taskList } from "./tasks.js";
import { changesTab } from "./review/review.js";
import { composer } from "./composer.js";
import { conversationTab } from "./conversation.js";
import { screenTab } from "./screen.js";

const NEAR_END_PX = 40;

const TABS = {
  chat: { label: "Chat", make: conversationTab, followsEnd: true },
  screen: { label: "Screen", make: screenTab, followsEnd: true },
  changes: { label: "Changes", make: changesTab },
  tasks: { label: "Tasks", make: tasksTab },
};

function tasksTab(uid) {
  const list = taskList({ linked: false });
  const none = emptyState("No tasks", "A task is a prompt that waits its turn, and is done once its check passes.");
  const add = h("button", { class: "button add-task", onclick: () => openTaskSheet(uid) }, "Add a task");
  const element = h("div");
  function update() {
    const tasks = state.tasks.filter((task) => task.uid === uid);
    fill(element, tasks.length ? list.element : none, canChange() && !state.server.demo && add);
    list.update(tasks);
  }
  return { element, update };
}

function factsOf({ info, tokens, context }) {
  const facts = { Context: context, Tokens: tokens, Cost: info.cost !== null && `$${info.cost.toFixed(2)}`, Model: info.model };
  return Object.entries(facts).filter(([, value]) => value);
}

/** On a phone, Back should leave the session, and not go through every tab that was opened. */
function withoutHistory(click) {
  click.preventDefault();
  location.replace(click.currentTarget.href);
}

export function sessionPage(uid) {
  const [title, place, badge, facts] = [h("h1"), h("p"), h("span"), h("dl", { class: "facts" })];
  const back = h("a", { class: "icon-button", href: "#/", "aria-label": "Back to the inbox" }, icon("back"));
  const header = h("header", {}, back, h("div", { class: "titles" }, title, place), badge);
  const links = Object.entries(TABS).map(([name, { label }]) => h("a", { href: `#/session/${uid}/${name}`, onclick: withoutHistory }, label));
  const nav = h("nav", { class: "tabs", "aria-label": "Views of the session" }, links);
  const [asks, asking] = [h("h2"), h("section", { class: "asking" })];
  const elsewhere = h("a", { class: "notice waiting", href: `#/session/${uid}/chat`, onclick: withoutHistory });
  const toReview = h("a", { class: "notice waiting", href: `#/session/${uid}/changes`, onclick: withoutHistory }, "This work waits for your review. Show it");
  const answered = h("p", { class: "notice" }, "The request that you were told about is no longer open.");
  const pull = h("div");
  const failed = h("div", { class: "notice failed" });
  const gone = emptyState("This session is gone", "It has been removed, or its machine cannot be reached. ", h("a", { href: "#/" }, "Go to the inbox"), ".");
  const content = h("div", { class: "scroller" });
  const element = h("div", { class: "pane session" });
  const tabs = partsByKey((name) => TABS[name].make(uid));
  const cards = partsByKey(requestCard);
  const prompt = composer(uid);
  let shown = {};
  let linkedRequestSeen = false;
  let failure = null;

  function drawHeader(view, tabName) {
    setText(title, view.name);
    setText(place, [view.project, view.info.branch, view.info.agent].filter(Boolean).join(" · "));
    fillIfChanged(badge, [view.word, view.stale], () => stateBadge(view));
    fillIfChanged(facts, factsOf(view), () => factsOf(view).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
    fillIfChanged(pull, view.pull_request, () => pullRequestLine(view.pull_request));
    Object.keys(TABS).forEach((name, index) => links[index].setAttribute("aria-current", String(name === tabName)));
  }

  function update(route) {
    const view = state.sessions[uid];
    if (!view) return fill(element, state.layout && gone);
    const tabName = Object.hasOwn(TABS, route.tab) ? route.tab : "chat";
    const [tab] = tabs([tabName]);
    const [card] = cards(view.request && tabName === "chat" ? [requestKey(uid)] : []);
    const wasAtEnd = content.scrollHeight - content.scrollTop - content.clientHeight < NEAR_END_PX;
    const askedAt = asking.getBoundingClientRect().top;
    linkedRequestSeen ||= route.request === view.request?.id;

    // Opening the page marks a failure as seen, so its reason is kept here until the session is at work again.
    failure = view.failure ?? (view.busy || view.info.work ? null : failure);
    fillIfChanged(failed, failure, () => failure && [h("p", {}, sentence(failure.text)), remedies(failure.buttons, { style: "quiet" })]);
    drawHeader(view, tabName);
    setText(asks, view.request?.title ?? "");
    setText(elsewhere, view.request ? `${view.request.title}. Show it` : "");
    fill(asking, asks, card?.element);
    fill(content, tab.element, route.request && !linkedRequestSeen && answered, card && asking);
    fill(element, header, facts, view.pull_request && pull, nav, failure && failed, content, view.request && !card && elsewhere, view.in_review && tabName !== "changes" && toReview, prompt.element);
    const height = content.scrollHeight;
    tab.update(view);
    showScreenOf(content.querySelector(".live-screen") ? uid : null);
    card?.update();
    prompt.update(view);

    const changed = tab !== shown.tab || card !== shown.card || content.scrollHeight !== height;
    if (tab !== shown.tab) content.scrollTop = 0;
    if (card && card === shown.card) keepRequestAt(askedAt);
    else if (changed && TABS[tabName].followsEnd && (wasAtEnd || tab !== shown.tab || card)) scrollToEnd(card);
    shown = { tab, card };
  }

  /** What arrives above a request must not move its buttons, or undo the scrolling that reached them. */
  function keepRequestAt(top) {
    const moved = asking.getBoundingClientRect().top - top;
    if (moved) content.scrollTop += moved;
  }

  /** A request is read from its start, however long it is. */
  function scrollToEnd(card) {
    content.scrollTop = card ? asking.offsetTop - 12 : content.scrollHeight;
  }

  return { uid, element, update, focusPrompt: prompt.focus };
}
