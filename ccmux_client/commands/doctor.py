from collections.abc import Iterator

import click

from ccmux.base.paths import Paths
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.states import State
from ccmux_client.commands.doctor_finding import Finding
from ccmux_client.commands.parameters import chosen_host
from ccmux_client.commands.printing import coloured, print_line

_COLOURED_AS = {"ok": State.IDLE, "note": State.AWAITING_CONFIRMATION, "fault": State.ERROR}


@click.command()
def doctor() -> int:
    """Check the set-up, and say how to fix what is wrong. Exits 1 if it finds a fault."""
    faults = 0
    for level, topic, text in _findings(chosen_host()):
        faults += level.value == "fault"
        label = coloured(f"{level.value:<5}", _COLOURED_AS[level.value])
        print_line(f"{label}  {one_line(topic):<13}  {one_line(text)}")
    return 1 if faults else 0


def _findings(host: str | None) -> Iterator[Finding]:
    # Not at the top, since the help and the completions load every command.
    from ccmux.config.settings import ConfigFile
    from ccmux.detect.loading import RuleFiles
    from ccmux_client.commands import doctor_agents as agents
    from ccmux_client.commands import doctor_forges as forges
    from ccmux_client.commands import doctor_servers as servers
    from ccmux_client.commands import doctor_setup as setup

    if host:
        yield from servers.check_hosts([host])
        return
    if (paths := Paths()).in_sandbox:
        raise CcmuxError("this runs in a sandbox, which hides what the doctor checks; run it outside")
    config, rules = ConfigFile(paths), RuleFiles(paths)
    files = [*setup.check_config(paths, config), *setup.check_rules(rules), *setup.check_shared_file(paths)]
    said = {finding.text for finding in files}
    yield from (finding for finding in servers.check_local(paths) if finding.text not in said)
    yield setup.check_engine()
    yield from files
    yield setup.check_sandbox(paths)
    yield setup.check_desktop(config.config)
    yield from setup.check_push(config.config)
    yield setup.check_logind(setup.user_name())
    yield from agents.check_agents(rules.registry)
    yield from forges.check_forges(config.config.forges.hosts)
    yield from servers.check_hosts([host.name for host in config.config.hosts])
