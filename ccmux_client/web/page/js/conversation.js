// What the user and the agent have said. Where none of it is known, the screen stands in for it.

import { post, sessionPath } from "./api.js";
import { addToDraft, remedies } from "./buttons.js";
import { fill, fillIfChanged, h, partsByKey } from "./dom.js";
import { draftOf } from "./drafts.js";
import { plural, sentence } from "./format.js";
import { canChange, redraw, state } from "./live.js";
import { loader } from "./loader.js";
import { markdown } from "./markdown.js";
import { promptInTurn } from "./outbox.js";
import { toast } from "./overlays.js";
import { screenTab } from "./screen.js";

const MAX_OPEN_CALLS = 4;
const ENTRIES_SHOWN = [300, 1500, 5000];
// A transcript can grow with no event.
const BUSY_POLL_MS = 3000;
const SPEAKERS = { prompt: "You: ", answer: "Agent: " };

/** The entries as `[kind, …texts]`, with tool calls in a row as one, and an answer as its tree. Paths start from `folder`. */
function blocksOf(entries, folder) {
  const blocks = [];
  for (const { kind, text, tree } of entries) {
    if (kind !== "tool" || blocks.at(-1)?.[0] !== "tool") blocks.push([kind]);
    blocks.at(-1).push(kind === "tool" ? text.replace(`: ${folder}/`, ": ") : (tree ?? text));
  }
  return blocks;
}

function toolCalls(texts) {
  const calls = texts.map((text) => h("div", {}, text));
  if (calls.length <= MAX_OPEN_CALLS) return calls;
  return [h("details", {}, h("summary", {}, plural(calls.length - 1, "earlier step")), calls.slice(0, -1)), calls.at(-1)];
}

function blockElement(key) {
  const [, kind, ...texts] = JSON.parse(key);
  const speaker = h("span", { class: "for-screen-readers" }, SPEAKERS[kind]);
  const body = kind === "tool" ? toolCalls(texts) : Array.isArray(texts[0]) ? markdown(texts[0]) : texts[0];
  return h("div", { class: `entry ${kind}` }, speaker, body, kind === "queued" && h("small", {}, "Queued task"));
}

/** A prompt that the server holds. Withdraw puts its text back into the composer, to be changed or deleted. */
function queuedPrompt(key) {
  const [uid, { id, title, text, buttons }, mayChange] = JSON.parse(key);

  async function onclick() {
    if (draftOf(uid).submittedAt) return toast("Wait until your other prompt has been sent.", { problem: true });
    try {
      addToDraft(uid, (await post(sessionPath(uid, "withdraw"), { id })).text);
    } catch (error) {
      toast(error.message, { problem: true });
    }
  }

  const withdraw = h("button", { class: "button quiet", "aria-label": `Withdraw prompt: ${title}`, "data-action": `withdraw ${id}`, onclick }, "Withdraw");
  return h("div", { class: "entry queued" }, title, text && h("p", { class: "problem" }, sentence(text)), remedies(buttons), h("small", {}, "Queued", mayChange && withdraw));
}

/** The session's latest task, if that has failed. A turn that mends its work does not carry it on. */
function failedTask(uid) {
  const latest = state.tasks.filter((task) => task.uid === uid).sort((a, b) => b.state_since - a.state_since)[0];
  return latest?.state === "failed" && latest;
}

function retryNotice({ id, title, buttons }) {
  const retry = remedies(buttons.filter(({ label }) => label === "Retry"), { about: `task: ${title}` });
  return h("div", { class: "notice failed" }, h("p", {}, `Task ${id} has failed: ${title}. Once the cause is fixed, Retry carries it on.`), retry);
}

/** A block keeps its key, and so its element, as earlier ones drop out. Equal blocks are numbered. */
function keysOf(blocks) {
  const uses = new Map();
  return blocks.map((block) => {
    const text = JSON.stringify(block);
    uses.set(text, (uses.get(text) ?? 0) + 1);
    return JSON.stringify([uses.get(text), ...block]);
  });
}

export function conversationTab(uid) {
  const element = h("div", { class: "conversation" });
  const more = h("button", { class: "button quiet", onclick: showEarlier }, "Show earlier messages");
  const cut = h("p", { class: "note" }, "This is the end of a very long conversation.");
  const [foot, retry] = [h("div"), h("div")];
  const screen = screenTab();
  const [said, justSent, waiting] = [partsByKey(blockElement), partsByKey(blockElement), partsByKey(blockElement)];
  const prompts = partsByKey(queuedPrompt);
  const load = loader(() => sessionPath(uid, "conversation") + (step ? `?last=${ENTRIES_SHOWN[step]}` : ""));
  let step = 0;
  let drawn = { value: null, blocks: [] };

  function showEarlier() {
    step = Math.min(step + 1, ENTRIES_SHOWN.length - 1);
    redraw();
  }

  function ending({ info, busy, resets }, problem) {
    if (problem) return h("p", { class: "notice" }, problem);
    if (busy) return h("p", { class: "activity" }, info.description || "Working…");
    if (info.state === "error") return h("p", { class: "notice failed" }, [info.description || "The turn failed.", resets].filter(Boolean).join(" · "));
    return null;
  }

  function update(view) {
    const { info } = view;
    const poll = view.busy && !document.hidden && Math.floor(Date.now() / BUSY_POLL_MS);
    const { value, problem } = load([info.state, info.state_since, info.description, info.usage, info.session_id, info.last_answer, step, poll]);
    if (value !== drawn.value) drawn = { value, blocks: said(keysOf(blocksOf(value?.entries ?? [], info.cwd))) };
    const queued = state.tasks.filter((task) => task.uid === uid && task.state === "queued");
    fillIfChanged(foot, [info.state, info.description, view.resets, problem], () => ending(view, problem));
    const prompt = promptInTurn(uid);
    const isMissing = view.busy && prompt && value?.entries.findLast(({ kind }) => kind === "prompt")?.text.trim() !== prompt;
    const missing = justSent(keysOf(isMissing ? [["prompt", prompt]] : []));
    const failed = !view.busy && !view.request && failedTask(uid);
    fillIfChanged(retry, [failed, canChange()], () => failed && retryNotice(failed));
    const instead = value?.entries.length === 0 && !view.request;
    if (instead) screen.update(view);
    const earlier = step + 1 < ENTRIES_SHOWN.length && value?.entries.length >= ENTRIES_SHOWN[0] ? more : cut;
    const held = prompts(view.queued.map((prompt) => JSON.stringify([uid, prompt, canChange()])));
    fill(element, value?.complete === false && earlier, drawn.blocks, missing, instead && screen.element, foot, failed && retry, held, waiting(keysOf(queued.map((task) => ["queued", task.title]))));
  }

  return { element, update };
}
