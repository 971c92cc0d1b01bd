"""An analyzer plug-in written for the first release. Do not adapt it to a later one."""

from ccmux.detect import Analyzer, Frame, Process, State, Status


class Deploy(Analyzer):
    name = "deploy"

    def match(self, frame, processes):
        return any(isinstance(process, Process) and process.name == "deploy" for process in processes)

    def parse(self, frame):
        assert isinstance(frame, Frame)
        if frame.before_cursor.endswith("Ship it? "):
            return Status(State.AWAITING_CONFIRMATION, "ship it?")
        if "shipped" in frame.lines:
            return Status(state=State.ACTIVE, description="shipping", confidence=0.8, ttl_seconds=None)
        return None
