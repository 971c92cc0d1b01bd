"""From a request to its answer, through a push service on loopback and headless Chromium."""

import pytest

from tests.support import needs
from tests.support.asker import start_asker
from tests.support.mux import wait_for
from tests.support.ntfy import Ntfy
from tests.support.web import PHONE, Web, chromium, device, press, see


@pytest.mark.slow
@pytest.mark.long
def test_a_push_that_fails_at_first_arrives_and_its_link_leads_to_the_request(mux):
    statuses = iter([503])
    with (
        Ntfy(lambda published: next(statuses, 200)) as ntfy,
        chromium(needs.program("chromium")) as browser,
        device(browser, PHONE) as phone,
    ):
        mux.configure(f"notify: {{urls: '{ntfy.url}'}}")
        start_asker(mux, "other")
        phone.goto(Web(mux).link)
        see(phone, "other")
        phone.goto("about:blank")

        start_asker(mux, "api", "make deploy")
        arrived = ntfy.wait(2)
        assert arrived == ntfy.published[0]
        phone.goto(arrived["click"])
        see(phone, "make deploy")
        assert "no longer open" not in phone.locator("body").inner_text()
        press(phone, "Approve")
        mux.wait("api", "idle")
        wait_for(lambda: not mux.health().problems, mux.health)
        assert len(ntfy.published) == 2
