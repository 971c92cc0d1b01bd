"""Finds the session id in an agent's files where its `launch.files` says, so that the agent needs no code."""

import glob
import json
import os

from ccmux.rules.launch import ConversationFiles, MovedFiles
from ccmux_server.agents.arguments import value_of
from ccmux_server.agents.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.files import read_part, status
from ccmux_server.agents.profile import SESSION_ID, AgentProcess
from ccmux_server.system import processes

_HEAD_BYTES = 8192
_MAX_SETTINGS_BYTES = 1 << 18
_MAX_FILES_READ = 16
_START_TIME_ERROR_S = 2


class FilesProfile(FolderProfile):
    def poll(self) -> None:
        files, process = self.rules.files, self.process
        if not (files and process and ("{pid}" in files.named_in or "pid" in files.id.groups)):
            super().poll()
        elif self._searches.due():
            # A launcher comes before the agent, and the agent before any other that it runs as a command.
            found = (_find(files, process, pid=processes.own_id(each.pid)) for each in processes.family(process.pid))
            if conversation := next(filter(None, found), None):
                self.open(conversation.session_id, conversation.transcript)

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        return _find(self.rules.files, process, folder=folder) if self.rules.files else None


def _find(files: ConversationFiles, process: AgentProcess, pid: int = 0, folder: str = "") -> StoredConversation | None:
    """From the newest file that was written in this run, and that names the `folder` if one is given."""
    root, wanted = locate(files, process, files.named_in)
    paths = glob.glob(wanted.replace("{pid}", str(pid)), root_dir=root)
    dated = sorted(((found.st_mtime, path) for path in paths if (found := status(f"{root}/{path}"))), reverse=True)
    for changed, path in dated[:_MAX_FILES_READ]:
        if changed < process.started - _START_TIME_ERROR_S:
            break
        text = f"{path}\n{read_part(f'{root}/{path}', _HEAD_BYTES).decode(errors='replace')}"
        if "pid" in files.id.groups:  # One file may list several processes, and a pid may have been used before.
            named = next((each for each in reversed(files.id.matches(text)) if each["pid"] == str(pid)), None)
        else:
            named = files.id.search(text)
        session_id = named and (named.groupdict().get("text") or named[0])
        if session_id and SESSION_ID.fullmatch(session_id) and (not folder or _names_folder(text, folder)):
            return StoredConversation(session_id, changed, _transcript(files, process, session_id))
    return None


def _names_folder(text: str, folder: str) -> bool:
    return any(json.dumps(folder, ensure_ascii=escaped) in text for escaped in (True, False))


def _transcript(files: ConversationFiles, process: AgentProcess, session_id: str) -> str | None:
    """Until the file is made, this is a path at which there is none: nothing has been said."""
    if files.transcript is None:
        return None
    root, wanted = locate(files, process, files.transcript.replace("{id}", session_id))
    return os.path.join(root, next(glob.iglob(wanted, root_dir=root), wanted))


def locate(files: ConversationFiles, process: AgentProcess, wanted: str) -> tuple[str, str]:
    """The folder and the glob in it at which this run has what is usually at `wanted` in its config folder."""
    chosen = files.folder_option and value_of(process.arguments, files.folder_option)
    config = _whole_path(process, chosen) if chosen else process.config_dir or os.path.join(process.home, files.folder)
    for move in files.moved:
        if wanted.startswith(f"{move.part}/") and (folder := _chosen_folder(move, process, config)):
            return os.path.join(_whole_path(process, folder), move.to), wanted.removeprefix(f"{move.part}/")
    return config, wanted


def _chosen_folder(move: MovedFiles, process: AgentProcess, config: str) -> str | None:
    """An option comes before a variable, and that before a setting."""
    if folder := (move.option and value_of(process.arguments, move.option)) or process.env.get(move.variable or ""):
        return folder
    for file in move.settings_files:
        data = read_part(os.path.join(config, file.replace("{cwd}", process.cwd)), _MAX_SETTINGS_BYTES)
        if move.setting and (found := move.setting.search(os.fsdecode(data))):
            return found.groupdict().get("text") or found[0]
    return None


def _whole_path(process: AgentProcess, path: str) -> str:
    return process.home + path[1:] if path.partition("/")[0] == "~" else os.path.join(process.cwd, path)
