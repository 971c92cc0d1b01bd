// What the user and the agent have said. Code and bold text are set apart; links, images and HTML stay as text.

import { sessionPath } from "../base/api.js";
import { emptyState, fill, fillIfChanged, h, partsByKey } from "../base/dom.js";
import { loader } from "./loader.js";

function inlineText(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,4} .+)/m).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    return h("strong", {}, part.startsWith("#") ? part.replace(/^#+ /, "") : part.slice(2, -2));
  });
}

function answerText(text) {
  const parts = text.split(/^ *```[\w+-]* *$/m).map((part) => part.replace(/^\n+|\s+$/g, ""));
  return parts.map((part, index) => part && (index % 2 ? h("pre", { tabindex: 0 }, part) : h("p", {}, inlineText(part))));
}

function entryElement(key) {
  const [, { role, text }] = JSON.parse(key);
  const speaker = h("span", { class: "for-screen-readers" }, { user: "You: ", assistant: "Agent: " }[role]);
  return h("div", { class: `entry ${role}` }, speaker, role === "assistant" ? answerText(text) : text);
}

export function conversationTab(uid) {
  const element = h("div", { class: "conversation" });
  const foot = h("div");
  const entries = partsByKey(entryElement);
  const load = loader(sessionPath(uid, "conversation"));

  function ending({ info, busy, request, resets }, { value, problem }) {
    if (problem) return h("p", { class: "notice" }, problem);
    if (busy) return h("p", { class: "activity" }, info.description || "Working…");
    if (info.state === "error") return h("p", { class: "notice failed" }, [info.description || "The turn failed.", resets].filter(Boolean).join(" · "));
    if (request || value?.entries.length !== 0) return null;
    return emptyState("No conversation to show", "See what the session shows on ", h("a", { href: `#/session/${uid}/screen` }, "its screen"), ".");
  }

  function update(view) {
    const { state, state_since, description, usage, session_id } = view.info;
    const loaded = load([state, state_since, description, usage, session_id]);
    const keys = (loaded.value?.entries ?? []).map((entry, place) => JSON.stringify([place, entry]));
    fillIfChanged(foot, [state, description, view.resets, loaded.problem, loaded.value?.entries.length], () => ending(view, loaded));
    fill(element, entries(keys), foot);
  }

  return { element, update };
}
