// One session in the inbox.

import { fill, fillIfChanged, h, partsByKey } from "./dom.js";
import { duration } from "./format.js";
import { serverNow, state } from "./live.js";
import { pullRequestText } from "./pulls.js";
import { requestCard, requestKey } from "./request.js";

export function stateBadge({ info, word, busy, stale }) {
  const tone = stale ? "" : (info.attention ?? (busy ? "busy" : ""));
  return h("span", { class: `badge ${tone}` }, stale ? "out of date" : word);
}

export function lineCounts(added, removed) {
  return h("span", { class: "counts" }, h("span", { class: "plus" }, `+${added}`), " ", h("span", { class: "minus" }, `−${removed}`));
}

function summary({ info, request, doing }, requestShown) {
  if (request) return requestShown ? "" : info.description || request.title;
  return doing;
}

export function sessionRow(uid) {
  const link = h("a", { class: "row" });
  const element = h("li");
  const cards = partsByKey(requestCard);
  return {
    element,
    /** `urgent` rows stand outside their project, so they name it. Beside an open session, they are short. */
    update({ urgent, openUid }) {
      const view = state.sessions[uid];
      const [card] = cards(urgent && view.request && !openUid ? [requestKey(uid)] : []);
      const place = [urgent && view.project, view.info.branch, view.info.agent].filter(Boolean).join(" · ");
      const texts = [view.name, duration(serverNow() - view.since), place, summary(view, card)];
      const lines = [view.info.lines_added, view.info.lines_removed];
      fillIfChanged(link, [texts, lines, view.word, view.stale, view.pull_request], () => [
        h("span", { class: "name" }, texts[0]),
        h("span", { class: "status" }, stateBadge(view), h("span", { class: "age" }, texts[1])),
        h("span", { class: "place" }, place),
        lines.some(Boolean) && lineCounts(...lines),
        pullRequestText(view.pull_request),
        texts[3] && h("span", { class: "summary" }, texts[3]),
      ]);
      link.setAttribute("href", `#/session/${uid}${view.in_review ? "/changes" : ""}`);
      link.setAttribute("aria-current", String(uid === openUid));
      element.className = card ? "asking" : "";
      fill(element, link, card?.element);
      card?.update();
    },
  };
}
