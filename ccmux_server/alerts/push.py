"""Sends one push notification through Apprise. The server runs this as a program, with a `Push` on standard input.

Apprise is large and blocks, and a service may hang, so it gets a process that can be ended. A service's URL is a
secret. It is in no command line, and nothing that Apprise says is passed on, since that may quote the URL.
"""

import logging
import re
import sys
from urllib.parse import urlencode

import msgspec

from ccmux.base.paths import Paths
from ccmux.base.text import how_to_get
from ccmux.formats.web_address import read_web_url

COMMAND = (sys.executable, "-P", "-m", "ccmux_server.alerts.push")

# The parameter, of the services that have one, that says what a tap on the notification opens.
_LINK_PARAMETERS = {"ntfy": "click", "ntfys": "click", "pover": "url"}


class Push(msgspec.Struct, kw_only=True):
    """`route` is where the link leads within the web page, which is at `page` or else where it was last served."""

    url: str
    title: str
    body: str
    page: str | None
    route: str


class _StatusListener(logging.Handler):
    """Keeps only the HTTP status from what Apprise logs."""

    status: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.search(r"\berror=([1-5]\d\d)", record.getMessage()):
            self.status = found[1]


def _with_link(url: str, link: str) -> str:
    parameter = _LINK_PARAMETERS.get(url.partition("://")[0].lower())
    if parameter is None or re.search(f"[?&]{parameter}=", url):
        return url
    return f"{url}{'&' if '?' in url else '?'}{urlencode({parameter: link})}"


def _send(push: Push) -> str | None:
    """Says how it failed, if it did."""
    try:
        import apprise
    except ImportError:
        return f"Apprise is missing; {how_to_get('web')}"
    url, body = push.url, push.body
    if page := push.page or read_web_url(Paths()):
        link = f"{page.rstrip('/')}/#{push.route}"
        url, body = _with_link(url, link), f"{body}\n{link}"
    listener = _StatusListener(logging.WARNING)
    logging.getLogger().addHandler(listener)
    asset = apprise.AppriseAsset(app_id="ccmux", app_desc="ccmux", image_url_mask="", image_url_logo="")
    services = apprise.Apprise(asset=asset)
    if not services.add(url):
        return "Apprise does not understand the URL"
    if services.notify(title=push.title, body=body, body_format=apprise.NotifyFormat.TEXT):
        return None
    return f"the service answered with status {listener.status}" if listener.status else "the service was not reached"


if __name__ == "__main__":
    try:
        failure = _send(msgspec.json.decode(sys.stdin.buffer.read(), type=Push))
    except Exception as error:  # its text may quote the URL
        failure = f"Apprise raised {type(error).__name__}"
    sys.exit(failure)
