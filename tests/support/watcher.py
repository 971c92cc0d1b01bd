"""A subscriber that a test can wait on."""

import threading

from tests.support.tty import PATIENCE


class Watcher:
    def __init__(self, client, **options):
        self.events = []
        self.ended = False
        self._client = client
        self._next = 0
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._follow, args=(options,), daemon=True)
        self._thread.start()
        if options.get("since") is None:
            self.next()

    def _follow(self, options):
        try:
            for event in self._client.events(**options):
                with self._changed:
                    self.events.append(event)
                    self._changed.notify_all()
        finally:
            with self._changed:
                self.ended = True
                self._changed.notify_all()

    def next(self, kind=object, timeout=PATIENCE, where=lambda event: True, **fields):
        """Waits for the next event of this type with these fields, after the one that was last returned."""

        def find():
            for index in range(self._next, len(self.events)):
                event = self.events[index]
                if (
                    isinstance(event, kind)
                    and all(getattr(event, k, ...) == v for k, v in fields.items())
                    and where(event)
                ):
                    self._next = index + 1
                    return [event]
            return self.ended

        with self._changed:
            found = self._changed.wait_for(find, timeout)
            seen = "\n".join(map(repr, self.events[-30:]))
        assert isinstance(found, list), f"waited in vain for {kind.__name__} {fields}, after:\n{seen}"
        return found[0]

    def wait_for_end(self):
        self._thread.join(PATIENCE)
        assert self.ended

    def close(self):
        self._client.close()
        self._thread.join(PATIENCE)
