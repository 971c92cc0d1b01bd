"""Checks the engine, and the files that the user writes."""

import os
import shutil
from collections.abc import Iterator

from ccmux.base.paths import Paths
from ccmux.config.settings import Config, ConfigFile
from ccmux.detect.identify.loading import RuleFiles
from ccmux.errors import CcmuxError
from ccmux.formats.shared_status import SharedFile
from ccmux.terminal.terminal import Terminal
from ccmux_client.attach.prefix import parse_prefix
from ccmux_client.commands.doctor.finding import Finding, fault, note, ok


def check_engine() -> Finding:
    chosen = os.environ.get("CCMUX_ENGINE") or None
    try:
        terminal = Terminal(20, 2, history=0, engine=chosen)
    except CcmuxError as error:
        return fault("engine", str(error))
    terminal.feed("ccmux\r\x1b[1m✳".encode())
    if terminal.text().strip() != "✳cmux":
        return fault("engine", f"{terminal.engine} draws a test line wrongly; install ccmux again")
    if terminal.engine == "pyte" and not chosen:
        return note("engine", "pyte, which is slow under heavy output; install ccmux with its `fast` extra for ghostty")
    return ok("engine", terminal.engine)


def check_config(paths: Paths, file: ConfigFile) -> list[Finding]:
    faults = [file.problem] if file.problem else list(_config_faults(paths, file.config))
    fine = (
        "none, so the defaults hold" if file.config == Config() and not os.path.exists(paths.config) else paths.config
    )
    return [fault("config", line) for line in faults] or [ok("config", fine)]


def _config_faults(paths: Paths, config: Config) -> Iterator[str]:
    try:
        parse_prefix(config.prefix)
    except CcmuxError as error:
        yield str(error)
    for entry in config.on_event:
        if not isinstance(entry.command, str):
            program = os.path.expanduser(entry.command[0])
            if not shutil.which(os.path.join(paths.home, program) if "/" in program else program):
                yield f"on_event: there is no program {entry.command[0]!r}; install it, or give its whole path"
    status = config.status_file or paths.status
    if os.path.isdir(status) or unwritable_folder(os.path.dirname(status)):
        yield f"{status} cannot be written; fix its folder, or set status_file to another file"


def unwritable_folder(folder: str) -> str | None:
    """The folder, or its nearest parent that exists, if nothing can be made in it."""
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return None if os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK) else folder


def check_rules(rules: RuleFiles) -> list[Finding]:
    names = ", ".join(sorted(kind.name for kind in rules.registry))
    return [fault("rules", line) for line in rules.problems] or [ok("rules", names)]


def check_shared_file(paths: Paths) -> list[Finding]:
    shared = SharedFile(paths)
    fine = f"{paths.shared_status}" if shared.refresh() else "none, and none is needed"
    return [fault("shared status", line) for line in shared.problems] or [ok("shared status", fine)]


def check_desktop(config: Config) -> Finding:
    if not config.notify.desktop:
        return ok("desktop", "notifications are turned off")
    if program := shutil.which("notify-send") or shutil.which("osascript"):
        return ok("desktop", f"notifications go through {program}")
    return note("desktop", "no notify-send, so no notifications; install libnotify, or set `notify: {desktop: false}`")
