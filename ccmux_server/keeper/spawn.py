"""Starts a program on a new PTY."""

import os
import signal

import ptyprocess

from ccmux_server.system import calls


class _Unowned(ptyprocess.PtyProcess):  # type: ignore[misc]
    def __del__(self) -> None:
        # The base class would sleep, and then kill the child.
        if fileobj := getattr(self, "fileobj", None):
            fileobj.close()


def spawn(argv: list[str], env: dict[str, str], cwd: str, umask: int, cols: int, rows: int) -> tuple[int, int]:
    """The child's pid and the PTY's master descriptor."""

    def prepare_child() -> None:
        # An ignored or blocked signal stays so across exec. Python ignores SIGPIPE, and `nohup` ignores SIGHUP.
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.chdir(cwd)
        os.umask(umask)
        calls.restore_descriptor_limit()
        calls.erase_whole_characters(0)

    # Out of descriptors, ptyprocess would leak its pipe, or fail once the program already runs.
    spares: list[int] = []
    try:
        spares.extend(os.dup(0) for _ in range(5))
    finally:
        for fd in spares:
            os.close(fd)
    keeper = os.getpid()
    try:
        child = _Unowned.spawn(argv, env=env, preexec_fn=prepare_child, dimensions=(rows, cols))
    finally:
        # ptyprocess lets some errors escape in the child, which would then run on as a second keeper.
        if os.getpid() != keeper:
            os._exit(127)
    master = os.dup(child.fd)
    os.set_blocking(master, False)
    return child.pid, master
