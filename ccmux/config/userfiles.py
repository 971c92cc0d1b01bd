"""The one place that reads the YAML and JSON that people write, however their editor saved it."""

import json
import os
import stat
from typing import Any

from ccmux.base import limits
from ccmux.base.text import one_line
from ccmux.config.values import BadValue
from ccmux.errors import CcmuxError

Stamp = tuple[int, int, int, int] | None


def stamp(path: str) -> Stamp:
    """A value that changes when the file does; None if there is no such file."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def problem(path: str, error: BadValue) -> CcmuxError:
    return CcmuxError(one_line(f"{path}: {error}", 1000))


def read_text(path: str) -> str:
    """Raises `BadValue`, as do the functions below; `problem` adds the file's name."""
    try:
        # Opening a named pipe would wait for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise BadValue("not a regular file")
            data = file.read(limits.USER_FILE_BYTES + 1)
    except OSError as error:
        raise BadValue(f"cannot read it: {error.strerror}") from None
    if len(data) > limits.USER_FILE_BYTES:
        raise BadValue(f"the file is over {limits.USER_FILE_BYTES // limits.MIB} MiB; make it smaller")
    return decode_text(data)


def decode_text(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte order mark, as text with Unix line ends."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise BadValue(f"not {error.encoding.upper()} text; save the file as UTF-8", line) from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str) -> Any:
    """Numbers stay text, so that `convert` types them as it does YAML's."""
    try:
        return json.loads(text, object_pairs_hook=_mapping, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise BadValue(f"not JSON: {error.msg}", error.lineno) from None
    except RecursionError:
        raise BadValue("nested too deeply") from None


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise BadValue(f"the key {key} is repeated; keep one")
        mapping[key] = value
    return mapping
