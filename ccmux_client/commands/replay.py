"""`ccmux replay`."""

import click


@click.command()
@click.argument("file")
@click.option("--agent", metavar="KIND", help="Use this agent's rules, where the recording would not be recognised.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def replay(file: str, agent: str | None, as_json: bool) -> None:
    """Detect states in an asciicast recording, with no server."""
    import os

    from msgspec.structs import replace

    from ccmux.base.paths import Paths
    from ccmux.base.text import one_line
    from ccmux.detect import replay as replaying
    from ccmux.detect.detector import Detector
    from ccmux.detect.scheduler import FrameScheduler
    from ccmux.formats.recording import read_recording
    from ccmux.rules.files import RuleFiles
    from ccmux.terminal.terminal import Terminal
    from ccmux_client.printing import print_event

    recording = read_recording(file)
    rules = RuleFiles(Paths())
    for warning in filter(None, [*rules.problems, recording.warning]):
        click.echo(f"ccmux: warning: {warning}", err=True)
    detector = Detector(rules.registry, agent or recording.agent)
    terminal = Terminal(recording.cols, recording.rows, history=0, engine=os.environ.get("CCMUX_ENGINE") or None)
    name = one_line(os.path.basename(file).removesuffix(".gz").removesuffix(".cast"))
    for seq, event in enumerate(replaying.replay(FrameScheduler(terminal, detector), recording.events), 1):
        print_event(replace(event, seq=seq, at=round(event.at, 4), session=name), json=as_json, clock=False)
