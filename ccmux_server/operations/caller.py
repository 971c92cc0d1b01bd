"""Who asks for an operation."""

import os
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Caller:
    who: str
    """As events give it: `user`, or a kind and an id such as `session:UID`."""
    env: Mapping[str, str]
    """In wire form. Programs that are started for the caller get it."""
    umask: int = 0o022

    def absolute(self, path: str | None) -> str:
        """A local client sends whole paths. A remote one's start from the login's home, which is the default too."""
        path = "." + path[1:] if path and (path == "~" or path.startswith("~/")) else path
        return os.path.normpath(os.path.join(self.env.get("HOME", "/"), path or "."))
