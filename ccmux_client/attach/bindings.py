"""Which key after the prefix runs which action: the defaults, and the config's `keys` over them."""

from collections.abc import Mapping
from typing import NamedTuple

from ccmux.config.values import fold, suggest
from ccmux.errors import CcmuxError
from ccmux_client.attach.key_names import parse_key

DIRECTIONS = "left", "right", "up", "down"


class DefaultBinding(NamedTuple):
    keys: tuple[str, ...]
    meaning: str


def _bound(keys: str, meaning: str) -> DefaultBinding:
    return DefaultBinding(tuple(keys.split()), meaning)


ACTIONS = {
    "detach": _bound("d", "Detach"),
    "sidebar": _bound("b", "Show or hide the sidebar"),
    "request": _bound("r", "Answer the oldest waiting request"),
    "most_urgent": _bound("a", "Go to the session that has waited longest"),
    "next": _bound("n", "Go to the next or previous session"),
    "previous": _bound("p", "Go to the next or previous session"),
    "last": _bound("l", "Go back to the session you came from"),
    **{f"session_{n}": _bound(str(n), "Go to a session by its number in the sidebar") for n in range(1, 10)},
    "split_right": _bound("| %", "Split, with another session on the right"),
    "split_down": _bound('- "', "Split, with another session below"),
    "shell": _bound("t", "Split off a shell in this session's folder"),
    "next_pane": _bound("o", "Move to the next pane"),
    **{f"focus_{way}": _bound(way, "Move to the pane on that side") for way in DIRECTIONS},
    **{
        f"resize_{way}": _bound(key, "Move a border left, right, up, down")
        for way, key in zip(DIRECTIONS, "HLKJ", strict=True)
    },
    "zoom": _bound("z", "Zoom the pane, or bring the others back"),
    "close": _bound("x", "Close the pane; its session runs on"),
    "new_tab": _bound("T", "Open a tab"),
    "next_tab": _bound("tab", "Go to the next or previous tab"),
    "previous_tab": _bound("shift+tab", "Go to the next or previous tab"),
    "rename_tab": _bound(",", "Rename the tab"),
    "tab_bar": _bound("B", "Keep the tab bar on, or stop that"),
    "history": _bound("/", "Scroll, search and copy the history"),
    "pager": _bound("[", "Open the history in $PAGER"),
    "review": _bound("v", "Review what the session has changed"),
    "again": _bound("c", "Start the same command again"),
    "dashboard": _bound("s", "Open the dashboard"),
    "help": _bound("?", "List these keys"),
}


class Bindings:
    def __init__(self, prefix: str, configured: Mapping[str, str | tuple[str, ...]]) -> None:
        """An action that is configured loses its default keys, and takes its new ones from any other."""
        self.prefix = prefix.replace("C-", "Ctrl-", 1)
        named = _by_action(configured)
        chosen: dict[str, str] = {}
        for action, written in named.items():
            for one in [written] if isinstance(written, str) else written:
                if (key := _key_for(action, one)) == parse_key(prefix):
                    raise CcmuxError(f"keys: {one!r}, for {action}, is the prefix, which goes to the program")
                if chosen.setdefault(key, action) != action:
                    raise CcmuxError(f"keys: {one!r} is given to both {chosen[key]} and {action}; keep one")
        if "detach" not in named and (taker := chosen.get(ACTIONS["detach"].keys[0])):
            raise CcmuxError(f"keys: {taker} takes the only key of detach; give detach another")
        defaults = {key: action for action, (keys, _) in ACTIONS.items() if action not in named for key in keys}
        self.actions = defaults | chosen
        """By the name of the key."""

    def keys_for(self, action: str) -> list[str]:
        return [key.replace(" ", "space") for key, bound in self.actions.items() if bound == action]

    def hint(self, action: str, purpose: str) -> str:
        """Such as ` · Ctrl-\\ r answers`, to end a notice with. Empty if the action has no key."""
        return "".join(f" · {self.prefix} {key} {purpose}" for key in self.keys_for(action)[:1])


def _by_action(configured: Mapping[str, str | tuple[str, ...]]) -> dict[str, str | tuple[str, ...]]:
    """An action may be spelled in as many ways as any other key of the config."""
    named: dict[str, str | tuple[str, ...]] = {}
    for written, keys in configured.items():
        if (action := next((action for action in ACTIONS if fold(action) == fold(written)), None)) is None:
            raise CcmuxError(f"keys: there is no action {written!r}; {suggest(written, ACTIONS)}")
        if action in named:
            raise CcmuxError(f"keys: {action} is repeated in another spelling; keep one")
        named[action] = keys
    return named


def _key_for(action: str, written: str) -> str:
    if not written:
        raise CcmuxError(f"keys: {action} is empty; put a symbol in single quotes, or write [] for no key")
    if (key := parse_key(written)) is None:
        raise CcmuxError(
            f"keys: {written!r}, for {action}, is not a key that every terminal sends;"
            " write one such as v, C-v or Left, several as [v, w], or [] for none"
        )
    return key
