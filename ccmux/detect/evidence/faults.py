"""Keeps a rule or a plug-in that fails from taking its session with it."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

log = logging.getLogger("ccmux.detect")

P = ParamSpec("P")
T = TypeVar("T")

_PAUSES = (0.0, 1.0, 10.0, 60.0, 600.0)
_FIRST_PAUSE_FOR_TIMEOUTS = 2
_FORGIVEN_AFTER = 60.0


class Faults:
    """One odd screen must not end detection for good, so what fails is tried again, after ever longer pauses."""

    def __init__(self) -> None:
        self.count = 0
        self._benched: dict[object, tuple[int, float, str]] = {}

    def attempt(
        self, culprit: object, now: float, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """The call's result; None if it fails, or if `culprit` is set aside."""
        if self._benched and self.reason(culprit, now):
            return None
        try:
            return call(*args, **kwargs)
        except Exception as error:
            self._bench(culprit, error, now)
            return None

    def reason(self, culprit: object, now: float) -> str | None:
        """Why `culprit` is set aside, if it is."""
        _, until, cause = self._benched.get(culprit, (0, now, ""))
        return f"set aside for {until - now:.0f} s: {cause}" if now < until else None

    def forgive(self, culprit: object) -> None:
        self._benched.pop(culprit, None)

    def _bench(self, culprit: object, error: Exception, now: float) -> None:
        self.count += 1
        strikes, until, _ = self._benched.get(culprit, (-1, now, ""))
        strikes = 0 if now - until > _FORGIVEN_AFTER else min(strikes + 1, len(_PAUSES) - 1)
        if isinstance(error, TimeoutError):
            strikes = max(strikes, _FIRST_PAUSE_FOR_TIMEOUTS)
        self._benched[culprit] = strikes, now + _PAUSES[strikes], f"{type(error).__name__}: {error}"
        log.error("detection for %s failed, and is set aside for %.0f s", culprit, _PAUSES[strikes], exc_info=error)
