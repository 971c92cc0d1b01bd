"""The system calls that differ between Linux and macOS, and those that make a process a daemon."""

import contextlib
import errno
import fcntl
import os
import resource
import select
import socket
import struct
import sys
import termios

_DESCRIPTORS_WANTED = 8192
_SEND_BUFFER_BYTES = 200_000
_MAX_UNREAD_BYTES = 1 << 20
_USERS_DESCRIPTOR_LIMIT = "CCMUX_NOFILE"


def peer_uid(connection: socket.socket) -> int:
    if sys.platform == "darwin":
        sol_local, local_peercred = 0, 1
        return int(struct.unpack_from("II", connection.getsockopt(sol_local, local_peercred, 76))[1])
    else:  # noqa: RET505 (mypy follows a platform check only through its branches)
        return int(struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def exit_descriptor(pid: int) -> int:
    """A descriptor that turns readable once a process ends, even one that is not a child."""
    if sys.platform == "darwin":
        with contextlib.closing(select.kqueue()) as queue:
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            return os.dup(queue.fileno())
    else:
        import ctypes

        sys_pidfd_open = 434  # some builds of Python, such as uv's, have no `os.pidfd_open`
        if (fd := ctypes.CDLL(None, use_errno=True).syscall(sys_pidfd_open, pid, 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(fd)


def enlarge_send_buffer(connection: socket.socket) -> None:
    """On macOS a Unix socket's buffer is 8 kB at first, and the call fails if the peer has left already."""
    with contextlib.suppress(OSError):
        if connection.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) < _SEND_BUFFER_BYTES:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)


def send_descriptor(connection: socket.socket, data: memoryview, fd: int) -> int:
    """Sends `fd` with the first byte alone, since macOS refuses such a message unless all of it fits at once."""
    try:
        return socket.send_fds(connection, [data[:1]], [fd])
    except OSError as error:
        if error.errno in (errno.EMSGSIZE, errno.EINVAL, errno.ENOBUFS):  # its words for a full buffer
            raise BlockingIOError from error
        raise


def stop_receiving(connection: socket.socket) -> bytes:
    """Makes the peer's next write fail. Returns what was unread, which macOS would discard."""
    unread = b""
    with contextlib.suppress(OSError):
        unread = connection.recv(_MAX_UNREAD_BYTES)
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RD)
    return unread


def max_line_bytes() -> int:
    """The longest line that a terminal in canonical mode takes, less its line feed."""
    return 1023 if sys.platform == "darwin" else 4095


def platform_warnings() -> tuple[str, ...]:
    if sys.platform != "darwin" or "SSH_CONNECTION" not in os.environ:
        return ()
    return (
        "the server was started over SSH, so agents cannot open the login Keychain; run `security unlock-keychain` in"
        " a session, or stop the server and start it from the desktop",
    )


def hung_up(connection: socket.socket) -> bool:
    """Whether the peer has gone, as against having only finished writing."""
    poller = select.poll()
    poller.register(connection, select.POLLOUT)
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in poller.poll(0))


def terminal_device(master: int) -> int:
    """The device number of a PTY's other end."""
    if sys.platform == "darwin":
        tiocptygname = 0x40807453
        return os.stat(fcntl.ioctl(master, tiocptygname, bytes(128)).rstrip(b"\0")).st_rdev
    else:  # noqa: RET505
        tiocgptn = 0x80045430
        return os.stat(f"/dev/pts/{struct.unpack('I', fcntl.ioctl(master, tiocgptn, bytes(4)))[0]}").st_rdev


def erase_whole_characters(terminal: int) -> None:
    """Sets IUTF8, without which Backspace in a line takes one byte off a character."""
    settings = termios.tcgetattr(terminal)
    settings[0] |= 0x4000
    termios.tcsetattr(terminal, termios.TCSANOW, settings)


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Servers and keepers start each other, so only the first of them sees the user's own limit.
    os.environ.setdefault(_USERS_DESCRIPTOR_LIMIT, str(soft))
    wanted = _DESCRIPTORS_WANTED if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS_WANTED)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def restore_descriptor_limit() -> None:
    with contextlib.suppress(KeyError, ValueError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (int(os.environ[_USERS_DESCRIPTOR_LIMIT]), hard))


def detach() -> None:
    """Goes on in a new session, as nobody's child: the starter has no zombie to reap, and its end is not ours."""
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")


def listen_at(path: str) -> socket.socket:
    """Replaces whatever is at `path`, so the caller must be the only one with a right to it."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(path)
        os.chmod(path, 0o600)
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    listener.setblocking(False)
    return listener


def identity(path: str | int) -> tuple[int, int] | None:
    """Tells a file from another that has taken its place."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
