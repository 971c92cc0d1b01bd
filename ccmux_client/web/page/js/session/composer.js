// The foot of a session's page: the prompt that is being typed, and the buttons that send, interrupt and resume.

import { post, sessionPath } from "../base/api.js";
import { fill, h, iconButton, setText } from "../base/dom.js";
import { draftOf, startDraft } from "../base/drafts.js";
import { canChange, redraw, state } from "../base/live.js";
import { report, toast } from "../base/overlays.js";
import { isUnderWay, submitDraft, takeBack } from "./outbox.js";

export function composer(uid) {
  const input = h("textarea", { rows: 1, "aria-label": "Prompt", oninput: typed, onkeydown: pressed });
  const send = iconButton("send", "Send", submit);
  const stop = iconButton("stop", "Interrupt", () => report(post(sessionPath(uid, "interrupt")), "Interrupted"));
  const resume = h("button", { class: "button", onclick: startAgain }, "Resume");
  const message = h("span", { role: "status" });
  const edit = h("button", { class: "button quiet", onclick: editAgain }, "Edit");
  const status = h("div", { class: "composer-status" }, message, edit);
  const row = h("div", { class: "composer-row" }, input, stop, send);
  const element = h("footer", { class: "composer" });
  send.classList.add("primary");
  stop.classList.add("filled");

  const mustQueue = () => state.sessions[uid].busy || Boolean(state.sessions[uid].request);

  function typed() {
    startDraft(uid, input.value);
    redraw();
  }

  function pressed(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !send.disabled) submit();
  }

  function submit() {
    submitDraft(uid, mustQueue() ? "tasks" : "send");
  }

  async function startAgain() {
    try {
      const { notes } = await post(sessionPath(uid, "resume"));
      toast(`Resumed ${notes.join(". ")}`.trim(), { problem: notes.length > 0 });
    } catch (error) {
      toast(error.message, { problem: true });
    }
  }

  function editAgain() {
    takeBack(uid);
    redraw();
  }

  function fitToText() {
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight + 2}px`;
  }

  let fitted = null;

  function update(view) {
    element.hidden = !canChange();
    input.disabled = state.server.demo;
    if (view.info.state === "exited") return fill(element, resume);
    fill(element, status, row);
    const { text, submittedAt, problem } = draftOf(uid);
    const waits = Boolean(submittedAt) && !isUnderWay(uid);
    if (input.value !== text) input.value = text;
    if (fitted !== text) fitToText();
    fitted = text;
    input.readOnly = Boolean(submittedAt);
    input.placeholder = input.disabled ? "A recording takes no prompts" : mustQueue() ? "Queue a prompt" : "Send a prompt";
    send.title = mustQueue() ? "Queue" : "Send";
    send.setAttribute("aria-label", send.title);
    send.disabled = !text.trim() || Boolean(submittedAt);
    stop.hidden = !view.busy || input.disabled;
    edit.hidden = !waits;
    setText(message, waits ? "This will be sent when the connection is back." : submittedAt ? "Sending…" : (problem ?? ""));
    message.className = problem ? "problem" : "";
  }

  return { element, update, focus: () => input.focus() };
}
