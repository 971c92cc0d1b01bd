"""Keeps `ls` objects current from events. The server and its clients use the same rules, so they agree."""

from collections.abc import Iterator

from msgspec.structs import replace

from ccmux.events import (
    AgentExited,
    AttentionChanged,
    Event,
    InfoChanged,
    PullRequestChanged,
    QueueChanged,
    SessionEvent,
    SessionExited,
    SessionInfo,
    SessionRemoved,
    SessionRenamed,
    SessionStarted,
    SessionUpdated,
    Snapshot,
    StateChanged,
    SummaryChanged,
)

_COPIED_FIELDS: dict[type[SessionEvent], tuple[str, ...]] = {
    StateChanged: ("agent", "state", "description", "confidence", "source", "confirmation", "error_kind", "resets_at"),
    InfoChanged: (
        "session_id",
        "model",
        "turn_tokens",
        "usage",
        "cost",
        "context_tokens",
        "context_window",
        "unpriced_models",
        "earlier_usage",
    ),
    SessionUpdated: ("cwd", "project", "branch", "unseen", "repository"),
    SummaryChanged: ("lines_added", "lines_removed", "last_answer"),
    PullRequestChanged: ("pull_request",),
    QueueChanged: ("queued",),
    SessionExited: ("exit_code", "signal", "lost"),
    AttentionChanged: ("attention", "attention_reason", "failure", "work", "work_target"),
}


def after(info: SessionInfo, event: SessionEvent) -> SessionInfo:
    """What `info` is once `event` has happened to it."""
    if isinstance(event, SessionStarted):
        return event.info
    if isinstance(event, SessionRenamed):
        return replace(info, name=event.session)
    if isinstance(event, AgentExited):
        return replace(info, exited_agent=event.agent, unseen=False)
    changes = {name: getattr(event, name) for name in _COPIED_FIELDS.get(type(event), ())}
    if isinstance(event, StateChanged) and event.state != info.state:
        changes["state_since"] = event.at
        if event.state.busy and event.agent:
            changes["last_answer"] = None
    if isinstance(event, AttentionChanged) and (event.attention, event.work) != (info.attention, info.work):
        changes["attention_since"] = event.at
    return replace(info, **changes)


class SessionTable:
    """The sessions of one or more hosts, in the order that they started."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str | None, str], SessionInfo] = {}

    def __iter__(self) -> Iterator[SessionInfo]:
        return iter(self._sessions.values())

    def __len__(self) -> int:
        return len(self._sessions)

    def get(self, uid: str, host: str | None = None) -> SessionInfo | None:
        return self._sessions.get((host, uid))

    def apply(self, event: Event) -> None:
        if isinstance(event, Snapshot):
            others = {key: info for key, info in self._sessions.items() if key[0] != event.host}
            self._sessions = others | {(event.host, info.uid): info for info in event.sessions}
        elif isinstance(event, SessionStarted):
            self._sessions[event.host, event.uid] = event.info
        elif isinstance(event, SessionRemoved):
            self._sessions.pop((event.host, event.uid), None)
        elif isinstance(event, SessionEvent) and (info := self.get(event.uid, event.host)):
            self._sessions[event.host, event.uid] = after(info, event)
