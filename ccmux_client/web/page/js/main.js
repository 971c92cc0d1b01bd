// Chooses the page by the address, and draws it whenever the state changes.
//
//   #/                          the inbox
//   #/session/UID[/TAB]         a session; a notification adds ?request=ID, and ?prompt puts the cursor there
//   #/task/ID?host=HOST         the review of a task that has no session
//   #/report                    what tasks have done
//   #pair=CODE                  pairs this device
//
// A part of the page is an object with an `element` that it keeps, and an `update` that makes that current.

import { storedToken } from "./api.js";
import { plainButton } from "./buttons.js";
import { fill, fillIfChanged, h, partsByKey } from "./dom.js";
import { clockTime } from "./format.js";
import { canChange, follow, onChange, redraw, showScreenOf, state } from "./live.js";
import { guardAgainstMoves } from "./guard.js";
import { inboxPage } from "./inbox.js";
import { removeOverlays } from "./overlays.js";
import { isCodeWaiting, keepCode, pairPage } from "./pair.js";
import { setLookingAt } from "./looking.js";
import { reportPage } from "./report.js";
import { taskReviewPage } from "./review/review.js";
import { sessionPage } from "./session.js";
import { unreachedPage } from "./unreached.js";

const main = document.querySelector("main");
const workerPolicy = window.trustedTypes?.createPolicy("worker", { createScriptURL: () => "/worker.js" });
const taskReviews = partsByKey((key) => taskReviewPage(JSON.parse(key)));
let inbox = null;
let session = null;
let report = null;
let pairing = null;
let unreached = null;
let keptForOffline = null;
let keeping = new Promise((loaded) => addEventListener("load", loaded));

function currentRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, uid = null, tab] = path.match(/^\/session\/(\w+)(?:\/(\w+))?$/) ?? [];
  const [id, given] = [path.match(/^\/task\/(\w+)$/)?.[1], new URLSearchParams(query)];
  return { uid, tab, isReport: path === "/report", request: given.get("request"), task: id && { id, host: given.get("host") || null } };
}

function draw() {
  const route = currentRoute();
  drawConnection(route.uid);
  setKeptForOffline(!state.revoked);
  if (!state.layout) return drawWithoutSessions(route.uid);
  pairing = unreached = null;
  inbox ??= inboxPage();
  if (route.uid !== session?.uid) session = route.uid ? sessionPage(route.uid) : null;
  report = route.isReport ? (report ?? reportPage()) : null;
  const [taskReview] = taskReviews(route.task ? [JSON.stringify(route.task)] : []);
  fill(main, inbox.element, session?.element, report?.element, taskReview?.element);
  main.classList.toggle("with-session", Boolean(session ?? report ?? taskReview));
  taskReview?.update();
  report?.update();
  inbox.update(route.uid);
  session?.update(route);
  if (!session) showScreenOf(null);
  setLookingAt(route.uid);
  const urgent = state.layout.urgent.length + state.tasks.filter((task) => task.urgent).length;
  document.title = urgent ? `(${urgent}) ccmux` : "ccmux";
}

/** Drops every part that has shown a session. */
function drawWithoutSessions(uid) {
  inbox = session = report = null;
  taskReviews([]);
  removeOverlays();
  setLookingAt(null);
  document.title = "ccmux";
  main.classList.remove("with-session");
  if (state.connection === "unpaired" || (!storedToken() && isCodeWaiting())) {
    unreached = null;
    pairing ??= pairPage(follow);
    pairing.update(state);
    fill(main, pairing.element);
  } else {
    unreached ??= unreachedPage();
    unreached.update(uid);
    fill(main, unreached.element);
  }
}

/** The banner says why what is shown may be out of date. Only the inbox lists other hosts that cannot be reached. */
function drawConnection(uid) {
  const since = state.heardAt ? ` This is how things stood at ${clockTime(state.heardAt)}.` : "";
  const texts = { offline: `Offline, and trying again.${since}`, connecting: since && `Catching up…${since}` };
  const down = state.connection === "live" && state.down.find(({ host }) => host === (state.sessions[uid]?.info.host ?? null));
  const text = down ? `${down.host ?? "ccmux"} cannot be reached: ${down.reason}.` : texts[state.connection];
  const path = down && canChange() && `/api/server/start?${new URLSearchParams({ host: down.host ?? "" })}`;
  fillIfChanged(document.getElementById("connection"), [text, path], () => [
    text && h("span", {}, text),
    path && plainButton({ path, label: "Start the server", done: "Started" }),
  ]);
}

function navigate() {
  for (const sheet of document.querySelectorAll("dialog")) sheet.close(); // it was about what is no longer shown
  const code = location.hash.match(/^#pair=(.*)/)?.[1];
  if (code) {
    history.replaceState(null, "", "/"); // so that no history or bookmark holds the code
    keepCode(code);
    follow();
  }
  redraw();
  if (location.hash.endsWith("?prompt")) {
    history.replaceState(null, "", location.hash.split("?")[0]);
    session?.focusPrompt();
  }
}

async function keepForOffline() {
  await navigator.serviceWorker.register(workerPolicy?.createScriptURL("") ?? "/worker.js");
  const loaded = performance.getEntriesByType("resource").map((entry) => new URL(entry.name).pathname);
  const files = new Set(["/", "/icon.svg", ...loaded.filter((path) => /\.(js|css)$/.test(path))]);
  await (await caches.open("page")).addAll([...files]);
}

async function dropOfflineFiles() {
  await (await navigator.serviceWorker.getRegistration())?.unregister();
  await caches.delete("page");
}

/** Each change waits for the last, so that no file is stored after they have all been dropped. */
function setKeptForOffline(wanted) {
  if (wanted === keptForOffline) return;
  keptForOffline = wanted;
  keeping = keeping.then(wanted ? keepForOffline : dropOfflineFiles).catch((error) => console.info("The page needs a connection:", error));
}

onChange(() => guardAgainstMoves(draw));
addEventListener("hashchange", navigate);
setInterval(redraw, 1000); // for the times that are shown
follow();
navigate();
