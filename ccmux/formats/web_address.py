"""Where `ccmux web` last served its page. `web pair` and push notifications link to it."""

import msgspec

from ccmux.base.files import write_atomically
from ccmux.base.paths import Paths
from ccmux.formats.stored import Versioned

FORMAT = 1


class _StoredAddress(Versioned, kw_only=True):
    url: str


def _path(paths: Paths) -> str:
    return f"{paths.state}/web/address.json"


def write_web_url(paths: Paths, url: str) -> None:
    write_atomically(_path(paths), msgspec.json.encode(_StoredAddress(format=FORMAT, url=url)))


def read_web_url(paths: Paths) -> str | None:
    try:
        with open(_path(paths), "rb") as file:
            stored = msgspec.json.decode(file.read(), type=_StoredAddress)
    except (OSError, msgspec.DecodeError):
        return None
    return stored.url if stored.format == FORMAT else None
