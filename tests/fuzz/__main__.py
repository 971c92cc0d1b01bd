"""usage: python -m tests.fuzz [SECONDS]    Fuzzes each target for that long, guided by coverage.

The targets are the wire decoder, the scanner, and the loaders of rule files, the config and the shared status file.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TARGETS = ("wire", "scanner", "rules", "config", "status")


def seeds(target):
    if target == "wire":
        return [*(ROOT / "protocol/golden/v1.jsonl").read_bytes().splitlines(keepends=True), *golden_payloads()]
    events = (json.loads(line) for cast in ROOT.glob("tests/recordings/*/*.cast.gz") for line in head(cast))
    return [event[2].encode()[:300] for event in events if isinstance(event, list) and event[1] == "o"]


def head(cast):
    return gzip.decompress(cast.read_bytes()).splitlines()[:12]


def golden_payloads():
    data = (ROOT / "protocol/golden/v1.msgpack").read_bytes()
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield data[4:end]
        data = data[end:]


def fuzz(target, seconds, folder):
    import atheris

    with atheris.instrument_imports(include=["ccmux", "pyte"]):
        from ccmux.terminal.terminal import Terminal
        from tests.fuzz import targets

        engines = sorted({Terminal(1, 1, engine="pyte").engine, Terminal(1, 1).engine})
    loader = targets.LOADERS.get(target)
    for number, seed in enumerate(loader.samples if loader else seeds(target)):
        Path(folder, f"seed-{number}").write_bytes(seed)
    check = targets.wire if target == "wire" else lambda data: targets.scanner(data, engines[len(data) % len(engines)])
    check, size = (loader.check, 4000) if loader else (check, 400)
    options = [f"-max_total_time={seconds}", f"-max_len={size}", "-timeout=10", "-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], folder, f"-artifact_prefix={ROOT}/crash-{target}-", *options], check)
    atheris.Fuzz()


if len(sys.argv) == 4:
    fuzz(*sys.argv[1:])
else:
    seconds = (sys.argv[1:] or ["600"])[0]
    with tempfile.TemporaryDirectory() as corpora:
        runs = {
            target: subprocess.Popen(
                [sys.executable, "-m", "tests.fuzz", target, seconds, tempfile.mkdtemp(dir=corpora)]
            )
            for target in TARGETS
        }
        codes = {target: run.wait() for target, run in runs.items()}
    for target, code in codes.items():
        print(f"{target}: {'a crash; its input is in crash-' + target + '-*' if code else 'no crash'}")
    sys.exit(max(map(abs, codes.values())))
