// What is shown over the page: a passing message, and a sheet with a form.

import { fill, h, setText } from "./dom.js";
import { sentence } from "./format.js";
import { state } from "./live.js";

const TOAST_MS = 2500;
const PROBLEM_TOAST_MS = 7000;
let toastTimer = null;

export function toast(text, { problem = false } = {}) {
  if (!state.device) return; // a late answer must not name a session on a page that has been cut off
  const element = document.getElementById("toast");
  setText(element, text);
  element.classList.toggle("failed", problem);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText(element, ""), problem ? PROBLEM_TOAST_MS : TOAST_MS);
}

export function removeOverlays() {
  setText(document.getElementById("toast"), "");
  for (const sheet of document.querySelectorAll("dialog")) sheet.remove();
}

/** `notes` are the server's warnings, which must not pass as quickly. */
export function toastWithNotes(text, notes = []) {
  toast(notes.length ? `${text}. ${notes.map(sentence).join(" ")}` : text, { problem: notes.length > 0 });
}

/** Waits for a request, says how it went, and returns whether it succeeded. */
export async function report(request, done) {
  try {
    await request;
    toast(done);
    return true;
  } catch (error) {
    toast(error.message, { problem: true });
    return false;
  }
}

/**
 * `submit` returns what to say once it is done, and any notes. If it throws, the sheet stays open with all that was typed,
 * and shows the error, followed by whatever `explain(error, close)` returns. Returns the sheet.
 */
export function openSheet({ title, fields, verb, working, submit, explain = () => null }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const explanation = h("div", { class: "explanation" });
  const button = h("button", { class: "button primary" }, verb);
  const cancel = h("button", { class: "button", type: "button", onclick: () => sheet.close() }, "Close");

  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    setText(button, working);
    setText(problem, "");
    fill(explanation);
    try {
      toastWithNotes(...(await submit()));
      sheet.close();
    } catch (error) {
      if (!sheet.open) toast(error.message, { problem: true });
      setText(problem, error.message);
      fill(explanation, explain(error, () => sheet.close()));
    }
    button.disabled = false;
    setText(button, verb);
  }

  const form = h("form", { onsubmit }, h("h2", {}, title), fields, problem, explanation, h("div", { class: "buttons" }, cancel, button));
  const sheet = h("dialog", { class: "sheet", "aria-label": title, onclose: () => sheet.remove() }, form);
  document.body.append(sheet);
  sheet.showModal();
  return sheet;
}

export const field = (label, control) => h("label", { class: "field" }, label, control);
export const tickBox = (label, control) => h("label", { class: "tick" }, control, label);
