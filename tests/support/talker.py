"""A stand-in for Claude Code's command line and files, with no screen. Each start is a line of `starts` in its home.

A prompt, as an argument or a line of input, is written to the transcript. `work` begins a turn that never ends.
"""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

WITH_VALUES = ("--resume", "--settings", "--model")


def install(mux):
    (mux.bin / "claude").write_text(f"#!{sys.executable} -IS\n{Path(__file__).read_text()}")
    (mux.bin / "claude").chmod(0o755)


def main(words):
    options, prompts, rest = {}, [], iter(words)
    for word in rest:
        if word.startswith("-"):
            options[word] = next(rest) if word in WITH_VALUES else None
        else:
            prompts.append(word)
    config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    session_id = options.get("--resume") or str(uuid.uuid4())
    transcript = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", os.getcwd()) / f"{session_id}.jsonl"
    if "--resume" in options and not transcript.exists():
        sys.exit("No conversation found")
    settings = json.loads(Path(options.pop("--settings")).read_text()) if "--settings" in options else None
    start = {"options": options, "prompts": prompts, "settings": settings, "env": dict(os.environ)}
    with open(Path.home() / "starts", "a") as file:
        file.write(json.dumps(start) + "\n")
    for folder in (transcript.parent, config / "sessions"):
        folder.mkdir(parents=True, exist_ok=True)
    (config / f"sessions/{os.getpid()}.json").write_text(json.dumps({"sessionId": session_id, "cwd": os.getcwd()}))
    for source in (prompts, sys.stdin):
        for prompt in map(str.strip, source):
            if prompt == "/exit":
                return
            line = {"type": "user", "message": {"role": "user", "content": prompt}}
            with transcript.open("a") as file:
                file.write(json.dumps(line | {"timestamp": time.strftime("%FT%T.999Z", time.gmtime())}) + "\n")
            if prompt == "work":
                command = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
                payload = {"hook_event_name": "UserPromptSubmit", "session_id": session_id, "prompt": prompt}
                subprocess.run(command, shell=True, input=json.dumps(payload), text=True)
            print("said", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
