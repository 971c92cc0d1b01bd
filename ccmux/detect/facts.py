"""Joins what an agent's files say of its conversation with what its screen and hooks say."""

from msgspec.structs import asdict, replace

from ccmux.detect.observations import Facts

_NOTHING = Facts()


class KnownFacts:
    """The files are exact, so they win. They also lag, so a change that is seen after them wins over them."""

    def __init__(self) -> None:
        self.all = _NOTHING
        self._seen = self._told = _NOTHING

    def tell(self, told: Facts) -> None:
        self._told = told
        self._join()

    def see(self, seen: Facts) -> None:
        before, told = self._seen, self._told
        if seen == before:
            return
        if told.session_id and seen.session_id not in (None, before.session_id, told.session_id):
            told = Facts(model=told.model)
        if before.model and seen.model not in (None, before.model):
            told = replace(told, model=None)
        if seen.turn_tokens != before.turn_tokens:
            told = replace(told, turn_tokens=None)
        self._seen = seen
        self.tell(told)

    def _join(self) -> None:
        self.all = replace(self._seen, **{key: value for key, value in asdict(self._told).items() if value is not None})
