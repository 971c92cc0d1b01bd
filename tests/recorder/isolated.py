"""Makes one recording, in Linux namespaces: with loopback only, the host name `devbox` and the home `/home/dev`."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from tests.recorder.scenario import Scenario
from tests.recorder.take import Take
from tests.recorder.words import Words
from tests.support import agents
from tests.support.setups import setup_of

HOME = Path("/home/dev")
AGENTS = HOME / ".agents"
CHECKOUT = Path(__file__).parents[2]
COLOURS = ("truecolor", "256")
"""For the wide and the narrow window. Some agents draw another interface with fewer colours."""
# Every process that the agent started ends with the namespace.
_UNSHARE = ("unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child", "--mount-proc")


def install(name, version):
    """Returns the folder of agents in which that version now is, or None if it cannot be installed."""
    folder = Path(os.environ.get("CCMUX_TEST_AGENTS", CHECKOUT / ".agents")).absolute()
    if version != setup_of(name).version:
        folder /= f"versions/{version}"
    command = [sys.executable, CHECKOUT / "scripts/install-agents", folder, f"{name}@{version}"]
    return None if subprocess.run(command).returncode else folder


def record(name, version, seed, size, colours, into, folder):
    """Returns the recording, or None if the scenario broke off. What there is of it is saved all the same."""
    stem = into.absolute() / name / f"{version}-seed{seed}-{size[0]}x{size[1]}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    print(f"Recording {stem}.cast.gz: about three minutes\n", end="", flush=True)
    with tempfile.TemporaryDirectory() as homes:
        arguments = map(str, (name, version, seed, *size, colours, stem, homes))
        command = [*_UNSHARE, sys.executable, "-m", __name__, *arguments]
        done = subprocess.run(command, cwd=CHECKOUT, env=os.environ | {"CCMUX_TEST_AGENTS": str(folder)})
    return None if done.returncode else Path(f"{stem}.cast.gz")


def _isolate(homes, folder, needed):
    """Of the real homes, only the `needed` paths stay. The agents' `folder` appears in the new home."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("devbox")
    places = {path: path for path in (folder, *needed) if path.is_relative_to(HOME.parent)} | {AGENTS: folder}
    for seen_as, path in places.items():
        place = homes / seen_as.relative_to(HOME.parent)
        place.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "--rbind", path, place], check=True)
    subprocess.run(["mount", "--rbind", homes, HOME.parent], check=True)
    os.environ["CCMUX_TEST_AGENTS"] = str(AGENTS)


def _session_id(setup):
    """From the agent's own files."""
    glob, _, pattern = setup.session_id.partition(" ")
    if glob and (file := max(HOME.glob(glob), key=os.path.getmtime, default=None)):
        return re.search(pattern, f"{file}\n{file.read_text(errors='replace') if file.is_file() else ''}")[1]
    return None


def _main(name, version, seed, cols, rows, colours, stem, homes):
    setup, folder = setup_of(name, version), Path(os.environ["CCMUX_TEST_AGENTS"])
    private = {str(folder), str(CHECKOUT), homes, f"{Path.home()}/", f"@{socket.gethostname()}"}
    _isolate(Path(homes), folder, (CHECKOUT, Path(stem).parent, Path(sys.prefix), Path(sys.base_prefix)))
    with agents.scripted_api(setup) as api:
        env, project = agents.agent_home(name, HOME, api.url)
        env |= {"COLORTERM": colours} if colours == "truecolor" else {}
        take = Take(agents.command_of(setup, HOME, api.url), env, project, (int(cols), int(rows)))
        try:
            Scenario(setup, take, api, project, Words(f"{seed} {cols}x{rows}")).play()
        except (AssertionError, subprocess.TimeoutExpired) as error:
            parts = [frame.name for frame in traceback.extract_tb(error.__traceback__)[2:]]
            screen = "" if "the screen:" in str(error) else f"; the screen:\n{take.text()}"
            print(f"{name} {version} broke off in {' > '.join(parts)}: {error}{screen}", file=sys.stderr)
            sys.exit(1)
        finally:
            facts = {"agent": name, "version": version, "seed": int(seed), "colours": colours, "model": setup.model}
            take.save(Path(stem), facts | {"session_id": _session_id(setup)}, private)


if __name__ == "__main__":
    _main(*sys.argv[1:])
