// The report: what tasks have done, with what needs the user first. `web/report.py` has its words.

import { fill, fillIfChanged, h, icon, partsByKey } from "./dom.js";
import { sentence } from "./format.js";
import { redraw, state } from "./live.js";
import { loader } from "./loader.js";
import { outsideLink } from "./pulls.js";
import { taskBadge, taskButtons } from "./tasks.js";

const SHORT_ANSWER_CHARACTERS = 300;

/** A long text starts closed, and a short answer needs no tap. */
function moreOf({ kind, more, cut }) {
  const text = [h("pre", { class: kind === "answer" && "answer", tabindex: 0 }, more), cut && h("p", { class: "note" }, "The rest is too long to show.")];
  if (kind === "answer" && more.length <= SHORT_ANSWER_CHARACTERS) return text;
  return h("details", {}, h("summary", {}, kind === "answer" ? "Show the answer" : "Show the output"), text);
}

function taskCard() {
  const [element, head, list, actions] = [h("li"), h("div"), h("dl"), h("div", { class: "task-buttons" })];
  // A fact that has not changed is not drawn again, so that what the user has opened stays open.
  const rows = partsByKey((key) => {
    const [fact] = JSON.parse(key);
    return h("div", { class: fact.kind === "warning" && "warning" }, h("dt", {}, fact.label), h("dd", {}, fact.href ? outsideLink(fact.href, {}, fact.text) : fact.text, fact.more && moreOf(fact)));
  });
  element.append(head, list, actions);
  return {
    element,
    update(task) {
      const live = state.tasks.find(({ id, host }) => id === task.id && host === task.host);
      const href = live?.uid in state.sessions && `#/session/${live.uid}`;
      fillIfChanged(head, [task.title, task.word, task.is_with_forge, href], () =>
        h(href ? "a" : "div", { class: "row", href }, h("span", { class: "name" }, task.title), h("span", { class: "place" }, taskBadge(task), ` task ${task.name}`)),
      );
      fill(list, rows(task.facts.map((fact, place) => JSON.stringify([fact, task.facts.slice(0, place).filter((one) => one.label === fact.label).length]))));
      const buttons = task.needs_you && live ? live.buttons.filter(({ kind }) => kind !== "output") : [];
      fillIfChanged(actions, buttons, () => taskButtons({ title: task.title, buttons }));
    },
  };
}

function hostPart() {
  const [element, head] = [h("div"), h("div", { class: "totals" })];
  const cards = partsByKey(taskCard);
  const sections = partsByKey((heading) => h("section", { "aria-label": heading }, h("h2", {}, heading), h("ul", { class: "cards" })));
  return {
    element,
    update(part, named) {
      fillIfChanged(head, [part.headline, part.problems, named], () => [
        named && h("h2", {}, part.host ?? "Your computer"),
        part.headline.map((line) => h("p", {}, line)),
        part.problems.map((line) => h("p", { class: "notice" }, sentence(line))),
      ]);
      const tasks = part.sections.flatMap((section) => section.tasks);
      const drawn = cards(tasks.map((task) => task.id));
      drawn.forEach((card, place) => card.update(tasks[place]));
      const shown = sections(part.sections.map((section) => section.heading));
      shown.forEach((section, place) => fill(section.lastChild, drawn.splice(0, part.sections[place].tasks.length).map((card) => card.element)));
      fill(element, head, shown);
    },
  };
}

export function reportPage() {
  let period = "";
  const load = loader(() => `/api/report?${new URLSearchParams({ period })}`);
  const back = h("a", { class: "icon-button", href: "#/", "aria-label": "Back to the inbox" }, icon("back"));
  const choice = h("select", { "aria-label": "Period", onchange: choose, hidden: true });
  const [status, content] = [h("div"), h("div", { class: "scroller" })];
  const parts = partsByKey(hostPart);
  const header = h("header", {}, back, h("div", { class: "titles" }, h("h1", {}, "Report")), choice);

  function choose() {
    period = choice.value;
    redraw();
  }

  function update() {
    const { value, problem } = load([period, state.tasks.map((task) => [task.id, task.state_since, task.attempts, task.cost, task.pull_request])]);
    if (value) fillIfChanged(choice, value.periods, () => value.periods.map((name) => h("option", { value: name }, `Last ${name}`)));
    choice.hidden = !choice.length;
    const current = value && (!period || value.period === period) ? value.parts : null;
    fillIfChanged(status, [problem, !current], () => (problem ? h("p", { class: "notice" }, problem) : !current && h("p", { class: "activity" }, "Loading…")));
    const shown = parts((current ?? []).map((part) => part.host));
    shown.forEach((part, place) => part.update(current[place], current.length > 1));
    fill(content, status, shown.map((part) => part.element));
  }

  return { element: h("div", { class: "pane report" }, header, content), update };
}
