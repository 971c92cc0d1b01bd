"""Which state folder is this machine's.

One home may be mounted on many machines, each with its own processes, so each has its own folder. A folder is named
for the host that first used it. A laptop's name changes with its network, so a link that is named for the machine's
lasting id says whose the folder is. The first release made no such link.
"""

import contextlib
import os
import sys
import zlib

_LINK_PREFIX = ".machine-"
_ID_FILES = ("/etc/machine-id", "/var/lib/dbus/machine-id")
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "gpfs", "beegfs", "9p", "virtiofs", "fuse.")


def host_name() -> str:
    return os.uname().nodename.split(".")[0] or "host"


def machine_id() -> str | None:
    """Many containers have none."""
    if sys.platform == "darwin":
        import ctypes

        uuid, no_timeout = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
        return None if ctypes.CDLL(None).gethostuuid(uuid, no_timeout) else uuid.raw.hex()
    for path in _ID_FILES:
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            if found := file.read(64).strip():
                return found
    return None


def is_on_network(folder: str) -> bool:
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        device = os.stat(folder).st_dev
        ours = (line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}")
        return any(line.partition(" - ")[2].startswith(_NETWORK_FILE_SYSTEMS) for line in ours)
    return False


def short_hash(text: str) -> str:
    """Importing hashlib would slow every short command."""
    encoded = os.fsencode(text)
    return f"{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}"


def find_state_folder(root: str) -> tuple[str, str | None]:
    """The name of this machine's folder in `root`, and the path of the link that says so or is yet to."""
    host, id = host_name(), machine_id()
    if id is None:
        return host, None
    link = os.path.join(root, _LINK_PREFIX + short_hash(id))
    with contextlib.suppress(OSError):
        return os.readlink(link), link
    claimed, last_used = set(), {}
    for name in os.listdir(root) if os.access(root, os.R_OK | os.X_OK) and os.path.isdir(root) else ():
        with contextlib.suppress(OSError):
            if name.startswith(_LINK_PREFIX):
                claimed.add(os.readlink(os.path.join(root, name)))
            else:
                last_used[name] = os.stat(os.path.join(root, name, "server.log")).st_mtime
    unclaimed = last_used.keys() - claimed
    if unclaimed and host not in unclaimed and not is_on_network(root):
        return max(unclaimed, key=last_used.__getitem__), link  # this machine's, under an earlier name
    return (f"{host}-{short_hash(id)[:4]}" if host in claimed else host), link
