"""Finds what the user first asked in one of Claude Code's transcripts."""

import re

import msgspec

from ccmux_server.agents.claude.lines import TranscriptLine
from ccmux_server.agents.files import decode
from ccmux_server.agents.stored_files import StoredFile

_LINE = msgspec.json.Decoder(TranscriptLine)
_PASTE_TAG = re.compile(r"</?pasted_content[^>]*>")
# Claude Code and its editor plug-ins write these in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:command-|local-command-|bash-|ide_|task-notification|system-reminder|session-start-hook)"
    r"|\[Request interrupted|Caveat: The messages below)"
)
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>(?:.*?<command-args>([^<]*))?", re.DOTALL)


def first_prompt(transcript: StoredFile) -> str | None:
    """A command such as `/review 12` counts if the model has answered it, and one such as `/model` does not."""
    command, has_answer = "", False
    for raw in transcript.lines(b'"message"'):
        line = decode(_LINE, raw)
        if line is None or line.message is None or line.is_sidechain or line.is_meta or line.is_compact_summary:
            continue
        if line.type == "assistant" and line.message.model != "<synthetic>":
            if command:
                return command
            has_answer = True
        elif line.type == "user":
            content = line.message.content
            for text in [content] if isinstance(content, str) else (block.text for block in content):
                if text.strip() and not _NOT_TYPED.match(text):
                    return _PASTE_TAG.sub(" ", text[:4096])
                if text.startswith("<command-") and (found := _COMMAND.search(text[:4096])):
                    command = f"{found[1]} {found[2] or ''}"
    return "" if has_answer else None
