"""A running `ccmux web`, as a program and as a browser sees it."""

import contextlib
import http.client
import json
import re
import subprocess
from urllib.parse import urlsplit

from ccmux_client.web.devices import DeviceStore
from tests.support import needs
from tests.support.tty import PATIENCE

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
# So that Chromium does not look for its maker's services.
_QUIET = "--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"
_NOTE_DIMMED_TAPS = """addEventListener("click", ({ target }) => {
  window.tappedDimmed = Boolean(target.closest("[aria-disabled=true]"));
}, true)"""


class Web:
    def __init__(self, mux, *flags, command=("web",), listen="127.0.0.1:0", env=None):
        """`env` is added to the environment of the first start only."""
        self._mux, self._words = mux, (*command, *flags)
        self._start(listen, env or {})

    def _start(self, listen, env):
        options = {"env": self._mux.env | env, "stderr": subprocess.PIPE, "text": True}
        self.process = self._mux.background(*self._words, "--listen", listen, **options)
        self.link = self.process.stdout.readline().strip()
        assert "#pair=" in self.link, self.process.stderr.read()
        self.url, _, self.code = self.link.partition("/#pair=")
        self.address = urlsplit(self.url).netloc if listen.endswith(":0") else listen

    def stop(self):
        self.process.terminate()
        _, errors = self.process.communicate(timeout=PATIENCE)
        assert (self.process.returncode, errors) == (0, ""), errors

    def start_again(self):
        self._start(self.address, {})

    def new_code(self, read_only=False):
        return DeviceStore(self._mux.paths).new_code(read_only=read_only)

    def pair(self, read_only=False):
        """A new device's token and id."""
        status, paired = self.call("POST", "/api/pair", {"code": self.new_code(read_only)})
        assert status == 200, paired
        return paired["token"], paired["device"]["id"]

    @contextlib.contextmanager
    def open(self, method, path, body=None, token=None, headers=None):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            yield connection.getresponse()

    def call(self, method, path, body=None, token=None, headers=None):
        """The status, and the body if it is JSON."""
        with self.open(method, path, body, token, headers) as response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else None


def make_certificate(folder):
    """The files of a certificate for 127.0.0.1 that signs itself, and of its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    make = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout {key} -out {cert}"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([needs.program("openssl"), *make.split(), *names], check=True, capture_output=True)
    return cert, key


@contextlib.contextmanager
def chromium(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as browser:
        yield browser


@contextlib.contextmanager
def device(browser, size, **options):
    """A page in a browser profile of its own. No script of it may fail, break the policy or reach another host."""
    with browser.new_context(**size, **options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.add_init_script(_NOTE_DIMMED_TAPS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: urlsplit(sent.url).hostname != "127.0.0.1" and faults.append(sent.url))
        try:
            yield page
        except Exception as error:
            error.add_note(f"{faults}\nThe page showed:\n{page.locator('body').aria_snapshot()}")
            raise
        assert faults == []


def press(within, name, role="button"):
    """Waits until the button may be pressed, as a person would, and again if it was dimmed just before the tap."""
    button = within.get_by_role(role, name=re.compile(f"^{re.escape(name)}".replace("/", r"\/")))
    button.click()
    if button.page.evaluate("window.tappedDimmed"):
        button.click()


def fits(page):
    """Nothing sticks out sideways, and whatever can be tapped has a name and is large enough for a thumb."""
    wide = "[...document.querySelectorAll('html, .scroller, .review-files')].filter(e => e.scrollWidth > e.clientWidth)"
    assert page.evaluate(f"{wide}.length") == 0
    controls = page.locator("button, nav a, a.row, header a, header select, summary, textarea").filter(visible=True)
    sizes = "l => l.map(e => [e.innerText || e.ariaLabel || e.labels?.length, Math.min(e.offsetWidth, e.offsetHeight)])"
    assert [(name, size) for name, size in controls.evaluate_all(sizes) if not name or size < 44] == []


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def see(within, text):
    within.get_by_text(text).filter(visible=True).first.wait_for()
