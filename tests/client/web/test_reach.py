"""How a browser reaches the page and who gets in, in headless Chromium."""

import contextlib
import signal
import time

import pytest

from ccmux.events import DialogAnswered
from ccmux_client.web.devices import DeviceStore
from tests.support.asker import start_asker
from tests.support.mux import wait_for
from tests.support.nginx import nginx
from tests.support.sshd import Sshd, free_port
from tests.support.web import PHONE, Web, device, make_certificate, open_tab, press, see
from tests.upgrade.installs import LATEST_RELEASE, Source

pytestmark = pytest.mark.slow

_SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
_STORED = """async () => [
  ...Object.keys(localStorage),
  ...Object.keys(sessionStorage),
  ...(await caches.keys()),
  ...(await indexedDB.databases()),
  ...(await navigator.serviceWorker.getRegistrations()).map((one) => one.scope),
]"""


@pytest.fixture
def phone(browser):
    with device(browser, PHONE, ignore_https_errors=True) as page:
        yield page


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Source.of_release(LATEST_RELEASE, tmp_path_factory.mktemp("release"))


def token_of(page):
    return page.evaluate("localStorage.token")


def wait_until_kept_for_offline(page):
    wait_for(lambda: page.evaluate("navigator.serviceWorker.ready.then(() => caches.match('/')).then(Boolean)"))


def test_behind_nginx_a_request_is_approved_and_a_site_on_another_port_gets_nothing(mux, phone):
    port, other_port, listen = free_port(), free_port(), f"127.0.0.1:{free_port()}"
    web = Web(mux, "--url", f"https://127.0.0.1:{port}", listen=listen)
    with nginx(logs := mux.root / "nginx", port, listen, other_port):
        phone.goto(web.link)
        see(phone, "No sessions yet")
        start_asker(mux, "api", "make test")
        press(phone, "Approve")
        mux.expect("api", "make test got 1")
        token = token_of(phone)

        other = phone.context.new_page()
        other.goto(f"https://127.0.0.1:{other_port}/api/page")
        assert other.evaluate("fetch('/api/data').then(() => [document.cookie, localStorage.length])") == ["", 0]
        received = wait_for(lambda: "/api/data" in (text := (logs / "other.log").read_text()) and text)
        assert all(line.endswith(" - -") for line in received.splitlines()), received
        other.evaluate(
            "url => fetch(url, {mode: 'no-cors', credentials: 'include'}).catch(() => {})", f"{web.url}/api/sessions"
        )
        wait_for(lambda: "GET /api/sessions HTTP/2.0 403" in (logs / "proxy.log").read_text())
        other.close()

        web.stop()
        see(phone, "Offline")
        web.start_again()
        start_asker(mux, "next", "make lint")
        see(phone, "make lint")
        passed = (logs / "proxy.log").read_text()
        assert "/api/stream" in passed
        assert token not in passed
        assert all(line.endswith(" -") for line in passed.splitlines()), "a cookie was set"
        assert phone.context.cookies() == []


@pytest.mark.long
def test_a_request_on_another_host_is_answered_and_the_loss_of_that_host_is_shown(mux, phone):
    with contextlib.closing(Sshd(mux)) as sshd:
        sshd.start()
        start_asker(sshd.far, "there", "make test")
        mux.configure("hosts: box")
        phone.goto(Web(mux).link)
        phone.get_by_role("link", name="box:there").click()
        press(phone.locator(".session"), "Approve")
        open_tab(phone, "Screen")
        see(phone.get_by_role("region", name="Screen"), "make test got 1")
        (answer,) = (one for one in sshd.far.client.events(since=0, follow=False) if isinstance(one, DialogAnswered))
        assert answer.by == f"device:{DeviceStore(mux.paths).all()[0].id}"
        sshd.kill()
        see(phone.locator("#connection"), "box cannot be reached")


def test_a_browser_that_was_paired_by_a_cookie_stays_paired_and_copies_of_the_cookie_stop_working(mux, phone, release):
    start_asker(mux, "api", "make test")
    web = Web(mux, env={"PYTHONPATH": str(release.folder)})
    scripts_token = web.call("POST", "/api/pair", {"code": web.new_code()})[1]["token"]
    phone.goto(web.link)
    see(phone, "make test")
    (cookie,) = phone.context.cookies()
    before = DeviceStore(mux.paths).all()

    # The page stays open through the upgrade, and is held back until a copy of its cookie has opened a stream.
    phone.context.set_offline(True)
    web.stop()
    web.start_again()
    as_cookie = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert web.call("GET", "/api/device", headers=as_cookie)[0] == 409  # a 401 would make the open page give up
    with web.open("GET", "/api/stream", token=cookie["value"]) as copys_stream:
        assert copys_stream.status == 200
        phone.context.set_offline(False)
        wait_for(lambda: phone.context.cookies() == [], "the cookie to go")
        copys_stream.read()
    press(phone, "Approve")
    mux.expect("api", "make test got 1")

    assert [(one.id, one.paired_at) for one in DeviceStore(mux.paths).all()] == [
        (one.id, one.paired_at) for one in before
    ]
    assert web.call("GET", "/api/sessions", token=cookie["value"])[0] == 401
    assert web.call("GET", "/api/sessions", headers=as_cookie)[0] == 401
    assert web.call("GET", "/api/sessions", token=scripts_token)[0] == 200


def test_a_revoked_device_goes_blank_in_every_tab_says_why_and_keeps_nothing(mux, phone):
    uid, web = start_asker(mux, "secret-name").uid, Web(mux)
    phone.goto(web.link)
    press(phone, "Add a task")
    phone.get_by_label("What is to be done").fill("secret task")
    hidden = phone.context.new_page()
    hidden.goto(f"{web.url}/#/session/{uid}")
    hidden.get_by_label("Prompt", exact=True).fill("secret prompt")
    hidden.evaluate(_SET_HIDDEN, True)
    wait_until_kept_for_offline(phone)

    mux.run("web", "revoke", DeviceStore(mux.paths).all()[0].id)
    for page in (phone, hidden):
        see(page, "This device was revoked")
        assert "secret" not in page.content()
    wait_for(lambda: phone.evaluate(_STORED) == [], lambda: phone.evaluate(_STORED))

    phone.get_by_label("Pairing link or code").fill(web.new_code())
    press(phone, "Pair")
    assert hidden.get_by_label("Prompt", exact=True).input_value() == ""
    press(phone, "Add a task")
    assert phone.get_by_label("What is to be done").input_value() == ""
    wait_until_kept_for_offline(phone)


@pytest.mark.long
def test_a_browser_that_pairs_again_keeps_its_one_entry_which_says_when_it_was_last_used(mux, phone):
    web, tokens, began = Web(mux), [], time.time()
    for read_only in (False, False, True):
        with phone.expect_response("**/api/pair"):
            phone.goto(f"{web.url}/#pair={web.new_code(read_only)}")
        wait_for(lambda: token_of(phone) not in (None, *tokens))
        tokens.append(token_of(phone))
    see(phone, "read-only")
    (entry,) = mux.json("web", "devices")
    assert began <= entry["last_used_at"] <= time.time()
    assert [web.call("GET", "/api/sessions", token=token)[0] for token in tokens] == [401, 401, 200]

    phone.goto(f"{web.url}/#pair=used")
    mux.run("web", "revoke", entry["id"])
    see(phone, "This device was revoked")


@pytest.mark.long
def test_seven_tabs_over_plain_http_all_work_and_hidden_ones_keep_no_stream(mux, phone):
    uid, web = start_asker(mux, "api", "make test", "make lint").uid, Web(mux)
    phone.goto(web.link)
    see(phone, "make test")
    tabs = [phone, *(phone.context.new_page() for _ in range(6))]
    for tab in tabs[1:]:
        tab.goto(web.url)
        see(tab, "make test")
    press(tabs[-1], "Approve")
    for tab in tabs:
        see(tab, "make lint")
    tabs[-1].goto(f"{web.url}/#/session/{uid}/screen")
    see(tabs[-1].get_by_role("region", name="Screen"), "make test got 1")

    for tab in tabs[1:]:
        tab.close()
    phone.clock.install()
    phone.reload()
    see(phone, "make lint")
    with phone.expect_event("requestfailed", lambda request: request.url.endswith("/api/stream")):
        phone.evaluate(_SET_HIDDEN, True)

    # The hidden tab still looks for news now and then, and counts in its title what needs the user.
    start_asker(mux, "next", "make docs")
    phone.clock.fast_forward(15_000)
    wait_for(lambda: phone.title() == "(2) ccmux")
    phone.evaluate(_SET_HIDDEN, False)
    see(phone, "make docs")


@pytest.mark.long
def test_with_the_server_stopped_a_sessions_page_says_so_and_starts_none_until_asked(mux, phone):
    starts = mux.root / "starts"
    mux.patch_server(f"print('started', file=open({str(starts)!r}, 'a'))")
    uid, web = start_asker(mux, "api").uid, Web(mux)
    token, _ = web.pair()
    phone.goto(web.link)
    with phone.expect_response("**/look"):
        phone.get_by_role("link").click()
    mux.run("server", "stop", "--force")
    for method, name in (("POST", "look"), ("GET", "conversation"), ("GET", "review")):
        assert web.call(method, f"/api/sessions/{uid}/{name}", {"seconds": 8}, token)[0] == 503
    banner = phone.locator("#connection")
    see(banner, "its server has stopped")
    assert starts.read_text() == "started\n"
    press(banner, "Start the server")
    banner.wait_for(state="hidden")
    assert starts.read_text() == "started\n" * 2


def test_a_reload_while_the_computer_is_unreachable_shows_the_draft(mux, phone):
    start_asker(mux, "api")
    web = Web(mux)
    phone.goto(web.link)
    phone.get_by_role("link").click()
    phone.get_by_label("Prompt", exact=True).fill("typed before")
    wait_until_kept_for_offline(phone)
    draft, prompt = phone.get_by_label("Your draft"), phone.get_by_label("Prompt", exact=True)

    web.stop()
    phone.reload()
    assert draft.input_value() == "typed before"
    draft.fill("typed before and after")
    web.start_again()
    assert prompt.input_value() == "typed before and after"

    # A tunnel whose other end is gone takes connections, and never answers.
    web.process.send_signal(signal.SIGSTOP)
    phone.reload()
    assert draft.input_value() == "typed before and after"
    web.process.send_signal(signal.SIGCONT)
    prompt.wait_for()


@pytest.mark.long
def test_a_link_that_is_opened_while_the_computer_is_unreachable_pairs_once_it_is_back(mux, phone):
    web = Web(mux)
    phone.goto(web.url)
    see(phone, "Pair this device")
    wait_until_kept_for_offline(phone)
    web.stop()
    phone.goto(web.link)
    see(phone, "The code will be tried again")
    phone.reload()
    see(phone, "The code will be tried again")
    answers = []

    def lose_the_first_answer(route):
        try:
            answers.append(response := route.fetch())
        except Exception:
            return route.abort()
        return route.abort() if len(answers) == 1 else route.fulfill(response=response)

    phone.context.route("**/api/pair", lose_the_first_answer)
    web.start_again()
    see(phone, "No sessions yet")
    assert (answers[0].status, len(DeviceStore(mux.paths).all())) == (200, 1)


def test_an_unpaired_browser_that_posts_a_large_body_over_http_2_is_refused(mux, phone):
    cert, key = make_certificate(mux.root)
    web = Web(mux, "--cert", cert, "--key", key)
    phone.goto(web.url)
    assert phone.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "h2"
    post = "([path, size]) => fetch(path, {method: 'POST', body: 'x'.repeat(size)}).then((answer) => answer.status)"
    for size in (100_000, 3_000_000):
        statuses = [phone.evaluate(post, [path, size]) for path in ("/api/sessions", "/api/pair", "/index.html")]
        assert statuses[:2] == [401, 413]
        assert statuses[2] in (405, 413)
    phone.goto(web.link)
    see(phone, "No sessions yet")
    web.stop()
