"""How soon a dialog is on the open web page, in headless Chromium."""

import time

from bench import loads
from bench.measures import SETTLE, percentile
from tests.support import needs
from tests.support.fake_agent import Fake
from tests.support.web import PHONE, Web, chromium, device

# Resolves to the time of the first frame that has the text in a request.
_WATCH = """(text) => {
  window.shownAt = new Promise((done, fail) => {
    setTimeout(() => fail(new Error(`${text} was not shown within 30 seconds`)), 30_000);
    const observer = new MutationObserver(() => {
      if (![...document.querySelectorAll(".request")].some((request) => request.textContent.includes(text))) return;
      observer.disconnect();
      requestAnimationFrame(() => done(Date.now()));
    });
    observer.observe(document.body, { subtree: true, childList: true });
  });
}"""


def web(subject, dialogs=40):
    """From the key that makes an agent draw a dialog, so the time that detection takes is part of it."""
    mux = subject.mux
    Fake.start(mux, "instant", name="probe")
    loads.start_players(subject, 50, ("claude",), longest_pause=0.25)
    served, delays = Web(mux), []
    with chromium(needs.program("chromium")) as browser, device(browser, PHONE) as page:
        page.goto(served.link)
        time.sleep(SETTLE)
        for number in range(dialogs):
            mux.client.keys("probe", f"\x1b[200~run job{number:03}\x1b[201~", literal=True)
            page.evaluate(_WATCH, f"job{number:03}")
            began = time.time()
            mux.client.keys("probe", "Enter")
            delays.append(page.evaluate("window.shownAt") - began * 1000)
            mux.client.deny("probe")
            mux.wait("probe", "idle")
    return {"web": percentile(delays, 0.95)}
