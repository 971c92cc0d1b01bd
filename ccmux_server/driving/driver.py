"""Serves a session's senders one at a time. Once a prompt is pasted, a task of its own sees it through."""

import logging
from collections import deque

import msgspec
import trio

from ccmux.errors import CcmuxError
from ccmux.states import State
from ccmux.terminal.keys import paste
from ccmux.wire.messages.driving import Send, Turn, is_command
from ccmux_server.agents.common.turns import Mark, gist
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.delivery import Delivery, Receipt
from ccmux_server.driving.following import follow
from ccmux_server.driving.readiness import check_fits, ready
from ccmux_server.driving.submitting import submit
from ccmux_server.driving.wording import for_agent

log = logging.getLogger(__name__)

_REMEMBERED = 3
_BEGINNING = 3.0
"""How long a prompt that was taken may take to show in the state."""


class Driver:
    """It holds no session, so that it can be looked up by one and go with it."""

    def __init__(self, nursery: trio.Nursery, seat: SessionControl) -> None:
        self.pid = seat.program.pid
        self.keyboard = trio.StrictFIFOLock()
        """For answering a dialog or interrupting, which must not wait behind the senders."""
        self.interrupting = False
        self.interrupted_at = float("-inf")
        self._queue = trio.StrictFIFOLock()
        self._nursery = nursery
        self._deliveries: deque[Delivery] = deque(maxlen=_REMEMBERED)
        try:
            receipts = msgspec.msgpack.decode(seat.session.kept.sent, type=list[Receipt])
        except msgspec.MsgspecError:  # there are none, or another release wrote them
            receipts = []
        self._deliveries += (Delivery(receipt) for receipt in receipts if receipt.pid == self.pid)
        for delivery in self._deliveries:
            delivery.outcome = CcmuxError(
                f"the server was lost while a prompt was on its way; see `ccmux read {seat.name}`"
            )
        # By now the box may hold someone's draft, so Enter is pressed only if the sender comes back for it.
        self._stranded = self.latest if self.latest and self.latest.receipt.stage != "taken" else None
        if self.latest and not self._stranded:
            self._run(seat, self.latest)

    @property
    def latest(self) -> Delivery | None:
        return self._deliveries[-1] if self._deliveries else None

    def _known(self, id: str | None) -> Delivery | None:
        return next((one for one in self._deliveries if id is not None and one.receipt.id == id), None)

    async def deliver(self, seat: SessionControl, request: Send, text: str) -> Delivery:
        """Returns once the text is pasted. Until then, a cancellation leaves nothing typed."""
        if delivery := self._known(request.id):
            if delivery is self._stranded is self.latest:
                self._stranded = None
                self._run(seat, delivery)
            return delivery
        async with self._queue:
            if delivery := self._known(request.id):
                return delivery
            await ready(seat, self.latest, self.keyboard, replace=request.replace)
            return self._paste(seat, request.id, text)

    async def latest_turn(self, seat: SessionControl) -> Delivery:
        """The latest prompt may also be one that the user typed."""
        while (latest := self.latest) is None or latest.outcome is not None:
            seat.check_present()
            seat.check_no_dialog()
            if not seat.state.busy and seat.state is not State.STARTING and not seat.program.conversation.behind:
                break
            await seat.changed()
        turns = seat.program.conversation.turns
        newest = next((turn for turn in reversed(turns.latest) if turn.prompt is not None), None)
        if latest and (latest.outcome is None or newest is None or newest.at < latest.receipt.mark.at):
            return latest
        if latest and newest is turns.since(latest.receipt.mark):
            return latest
        if newest is None:
            raise CcmuxError(f"no turn of session {seat.name} is known; `ccmux send` begins one")
        mark = Mark(newest.at, gist(newest.prompt or ""))
        return self._begin(seat, Delivery(Receipt(id=None, pid=self.pid, mark=mark, stage="taken")))

    def note(self, seat: SessionControl) -> None:
        seat.session.kept.sent = msgspec.msgpack.encode([one.receipt for one in self._deliveries])
        seat.session.keep()
        seat.session.changed.notify()

    def _paste(self, seat: SessionControl, id: str | None, text: str) -> Delivery:
        command = bool(seat.rules) and is_command(text)
        text = for_agent(text) if seat.rules else text
        check_fits(seat, text)
        terminal, (session_id, usage) = seat.session.terminal, seat.spent
        receipt = Receipt(
            id=id,
            pid=self.pid,
            mark=seat.program.conversation.turns.mark(text),
            command=command,
            prompt_line=terminal.frame().before_cursor if not seat.rules and seat.shows_prompt else "",
            foreground=seat.foreground,
            session_id=session_id,
            usage=usage,
        )
        delivery = self._begin(seat, Delivery(receipt, text, seat.lines_above_input()))
        self.note(seat)
        seat.type(paste(text, terminal.modes))
        return delivery

    def _begin(self, seat: SessionControl, delivery: Delivery) -> Delivery:
        if self.latest:
            self.latest.scope.cancel()
        self._deliveries.append(delivery)
        self._run(seat, delivery)
        return delivery

    def _run(self, seat: SessionControl, delivery: Delivery) -> None:
        delivery.outcome = None
        self._nursery.start_soon(self._see_through, seat, delivery, name="prompt")

    async def _see_through(self, seat: SessionControl, delivery: Delivery) -> None:
        try:
            with delivery.scope:
                await submit(seat, delivery, lambda: self.note(seat))
                delivery.outcome = await follow(seat, delivery)
        except CcmuxError as error:
            delivery.outcome = type(error)(str(error))
        except Exception as error:  # no prompt may end the server
            log.exception("following a prompt failed in session %s", seat.name)
            delivery.outcome = CcmuxError(f"the server failed with {error!r}; see {seat.session.services.paths.log}")
        if delivery.outcome is None:
            delivery.outcome = CcmuxError(f"session {seat.name} has had another prompt; see `ccmux read {seat.name}`")
        delivery.text = delivery.before = None
        seat.session.changed.notify()


async def begun(seat: SessionControl, delivery: Delivery) -> Turn:
    """Returns once the state tells of the turn, so that a `wait` for idle which follows cannot end before it."""
    while delivery.receipt.stage != "taken":
        delivery.finished()
        await seat.changed()
    with trio.move_on_after(_BEGINNING):
        while delivery.outcome is None and seat.state in (State.IDLE, State.ERROR):
            await seat.changed()
    if type(delivery.outcome) is CcmuxError:  # not a turn that began, and then failed or ended the agent
        delivery.finished()
    return Turn(session=seat.name, uid=seat.session.uid)


async def finished(seat: SessionControl, delivery: Delivery) -> Turn:
    delivery.waiters += 1
    try:
        while (turn := delivery.finished()) is None:
            if delivery.receipt.stage == "taken":
                seat.check_no_dialog(f"its turn goes on, and `ccmux result {seat.name}` waits for it; ")
            await seat.changed()
    finally:
        delivery.waiters -= 1
    return turn
