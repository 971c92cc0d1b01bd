"""A small agent with an input box and dialogs, and the rule file that describes it. Run as a script, it is the agent.

A prompt's first word says what it does; `turn` has the list. It writes each prompt and pick to `NAME.jsonl`, and each
byte of input to `NAME.keys`, in its folder. Flags: `trust` asks first; `late` starts once the file `start` exists;
`curious` asks for the reason of a refusal;
`deaf` loses the first Enter after each paste, and blinks; `nagging` opens a dialog at each paste; `instant` never
looks busy; `fullscreen` uses the alternate screen; `limited` is at a usage limit; `answers=COMMAND` gives any other
prompt to that shell command, and answers with its output. Like a real agent, it draws its box again at a resize.

With the flag `transcript` it keeps a transcript as Claude Code does, and ccmux takes every fake of that test for
`claude`. For an agent that a task starts, call `Fake.install(mux, transcript=True)`. It then has these prompts too:

    background FILE [PROMPT]   Reports a background command, answers "started" and rests. Once FILE exists (`let`), the
                               command has ended: the agent wakes, and does PROMPT, such as `sh touch x` or `fail why`.
    subagent FILE [PROMPT]     The same with a subagent, for which the turn waits.
    stop                       Stops the background commands, so that they wake nobody.
    spend TOKENS MODEL [PROMPT]   Records a reply of that many output tokens, and then does PROMPT.
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
import tty
from datetime import UTC, datetime
from pathlib import Path

RULES = r"""
name: fake
process_names: [fake]
command_regex: fake_agent\.py
regions:
  box: {match: '^={20}\n>.*(?:\n .*)*\n={20}'}
  input: {in: box, match: '(?<=\n)[\s\S]*(?=\n)'}
  footer: {below: box}
  dialog: {from: '^\?\? '}
draft: {in: input, remove: '\A>'}
menus:
  pointed:
    in: dialog
    option: '^(?:(?P<selected>\*)| ) (?P<text>\S.*)'
    choices: [{match: '^Yes$', role: yes}, {match: '^Yes', role: always}, {match: '^No', role: no}]
rules:
  - {name: busy, state: thinking, when: {footer: working}}
  - {name: error, state: error, when: {footer: 'failed: (?P<why>.*)'}, description: '{why}'}
  - {name: ready, state: idle, when: {box: ''}}
  - {name: menu, state: idle, when: {screen: '^Settings\Z'}}
  - name: trust
    state: awaiting_confirmation
    when: {dialog: '\A\?\? Trust'}
    dialog: {kind: trust, menus: [pointed]}
  - name: question
    state: awaiting_confirmation
    when: {dialog: '\A\?\? Which'}
    dialog: {kind: question, menus: [pointed]}
  - name: permission
    state: awaiting_confirmation
    when: {dialog: ''}
    description: '{subject}'
    dialog: {kind: permission, menus: [pointed], subject: [{in: dialog, match: 'Run (?P<text>.*)\?'}]}
errors: [{error_kind: usage_limit, match: '\Aat its limit(?: until (?P<resets>.*))?'}]
"""
_RULES_AS_CLAUDE = RULES.replace("\nname: fake", "\nname: claude") + "launch: {program: '(.*/)?fake'}\n"
RULE = "=" * 20
_KEY = re.compile(rb"\x1b\[200~.*?\x1b\[201~|\x1b\[(?!200~)\d*[~A-Z]|\x1b(?!\[)|[^\x1b]", re.DOTALL)


class Fake:
    """The agent as a test sees it."""

    def __init__(self, mux, name="a"):
        self.name, self.folder = name, mux.folder

    @staticmethod
    def install(mux, *, transcript=False):
        rules = Path(mux.paths.config).with_name("rules.d")
        rules.parent.mkdir(exist_ok=True, mode=0o700)
        rules.mkdir(exist_ok=True)
        (rules / "fake.yaml").write_text(_RULES_AS_CLAUDE if transcript else RULES)
        mux.script("fake", f'exec "{sys.executable}" -IS "{__file__}" "$@"' + " transcript" * transcript)

    @classmethod
    def start(cls, mux, *flags, name="a", **options):
        cls.install(mux, transcript="transcript" in flags)
        return cls(mux, mux.new("fake", f"log={name}", *flags, name=name, **options))

    @property
    def log(self):
        path = self.folder / f"{self.name}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def keys(self):
        path = self.folder / f"{self.name}.keys"
        return path.read_bytes() if path.exists() else b""

    def let(self, word):
        """Ends the wait of `hold WORD`."""
        (self.folder / word).touch()


class Agent:
    """Only the methods from `write` to `sleep` reach outside. `virtual_agent.py` replaces them."""

    def __init__(self, flags):
        self.flags = flags
        self.name = next((flag[4:] for flag in flags if flag.startswith("log=")), "fake")
        self.draft, self.unread, self.rows, self.bottom = "", b"", 0, ""
        self.tasks, self.transcript = {}, None

    def open_transcript(self):
        """It is the same conversation each time that an agent of this name starts in this folder."""
        config, session_id = Path.home() / ".claude", f"fake-{self.name}"
        self.transcript = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", os.getcwd()) / f"{session_id}.jsonl"
        for folder in (self.transcript.parent, config / "sessions"):
            folder.mkdir(parents=True, exist_ok=True)
        (config / f"sessions/{os.getpid()}.json").write_text(json.dumps({"sessionId": session_id, "cwd": os.getcwd()}))

    def record(self, kind, content=None, spent=(), **fields):
        if self.transcript:
            message = {"id": str(time.time_ns()), "content": content or "", **dict(spent)}
            line = {"type": kind, "timestamp": datetime.now(UTC).isoformat(), "message": message, **fields}
            with self.transcript.open("a") as file:
                file.write(json.dumps(line) + "\n")

    def record_tool(self, **result):
        self.record("user", [{"type": "tool_result"}], toolUseResult=result)

    async def recorded_turn(self, heard, prompt):
        self.record("user", heard)
        answer, footer = await self.turn(prompt)
        if self.draft == prompt:
            self.record("user", "[Request interrupted by user]")
        else:
            self.record("assistant", answer or footer, isApiErrorMessage=bool(footer))
            self.record("system", subtype="turn_duration")
        return answer, footer

    async def wake(self):
        """Does what follows the first background task that has ended. Returns what to print, and the footer."""
        task = next(task for task, (file, _) in self.tasks.items() if self.exists(file))
        self.box("working")
        heard = f"<task-notification><task-id>{task}</task-id></task-notification>"
        answer, footer = await self.recorded_turn(heard, self.tasks.pop(task)[1] or "woke")
        return answer + "\n", footer

    def write(self, text):
        sys.stdout.write(text)
        sys.stdout.flush()

    def note(self, entry):
        with open(f"{self.name}.jsonl", "a") as file:
            file.write(json.dumps(entry) + "\n")

    def exists(self, file):
        return os.path.exists(file)

    async def read(self, timeout):
        while (ready := select.select([0, resized], [], [], timeout)[0]) == [resized]:
            os.read(resized, 64)
            self.show(self.bottom)
        if not ready:
            return None
        data = os.read(0, 1 << 16) or sys.exit()
        with open(f"{self.name}.keys", "ab") as file:
            file.write(data)
        return data

    async def sleep(self, seconds):
        time.sleep(seconds)

    def show(self, bottom, printed=""):
        erase = "\r" + "\x1b[A" * self.rows + "\x1b[J"
        self.rows, self.bottom = bottom.count("\n"), bottom
        self.write(f"\x1b[?2026h{erase}{printed}{bottom}\x1b[?2026l".replace("\n", "\r\n"))

    def box(self, footer="", printed=""):
        shown = f"[{len(self.draft)} characters]" if len(self.draft) > 100 else self.draft.replace("\n", "\n  ")
        self.show(f"{RULE}\n> {shown}\n{RULE}\n{footer}", printed)

    async def key(self, timeout=None):
        while not (found := _KEY.match(self.unread)):
            if (data := await self.read(timeout)) is None:
                return None
            self.unread += data
        self.unread = self.unread[found.end() :]
        return found[0].decode(errors="replace")

    async def held(self, file):
        """Whether the file came before an Escape."""
        while not self.exists(file):
            key = await self.key(0.01) or ""
            if key == "\x1b":
                return False
            if self.rows and key.startswith("\x1b[200~"):
                self.draft += key[6:-6]
                self.box("working")
            elif key == "\r" and self.draft:
                self.note(self.draft)
                self.draft = ""
                self.box("working")
        return True

    async def dialog(self, question, options):
        at = 0
        while True:
            self.show("\n".join([f"?? {question}", *(f"{' *'[n == at]} {text}" for n, text in enumerate(options))]))
            key = await self.key()
            at = min(max(at + (key == "\x1b[B") - (key == "\x1b[A"), 0), len(options) - 1)
            if key in ("\r", "\x1b"):
                picked = options[at] if key == "\r" else "dismissed"
                self.note(f"{question} {picked}")
                if picked == "No" and "curious" in self.flags:
                    await self.dialog("Why not?", ["No reason"])
                return picked

    async def turn(self, prompt):
        """Returns the answer and the footer."""
        verb, _, rest = prompt.strip().partition(" ")
        if "limited" in self.flags:
            return "", "failed: at its limit"
        if verb == "hold":
            self.box("working")
            if not await self.held(rest):
                self.draft = prompt
                return "", ""
        elif verb in ("background", "subagent"):
            file, _, then = rest.partition(" ")
            self.tasks[task := f"{verb}-{time.time_ns()}"] = file, then
            launched = {"status": "async_launched", "agentId": task}
            self.record_tool(**launched if verb == "subagent" else {"backgroundTaskId": task})
            return "started", ""
        elif verb == "spend":
            tokens, model, then = f"{rest} ".split(" ", 2)
            self.record("assistant", "Working.", {"model": model, "usage": {"output_tokens": int(tokens)}})
            outcome = await self.turn(then.strip() or "spent")
            self.draft = self.draft and prompt
            return outcome
        elif verb == "stop":
            for task in [task for task in self.tasks if task.startswith("background")]:
                del self.tasks[task]
                self.record_tool(task_id=task)
        elif verb == "mute":  # It works for a moment, and has nothing to say.
            return "", ""
        elif verb == "linger":  # It is slow to stop, and takes a second Escape for the key of its menu.
            await self.held("never")
            await self.sleep(6)
            await self.held("never")
            return await self.turn("/menu")
        elif verb == "run":
            picks = [await self.dialog(f"Run {one}?", ["Yes, always", "No", "Yes"]) for one in rest.split()]
            return ", ".join(picks), ""
        elif verb == "puzzle":  # It asks in words that its rules do not know, and then does the rest of the prompt.
            self.show("Go on with the code 4711?")
            await self.key()
            self.box("working")
            return await self.turn(rest)
        elif verb == "sh":
            return f"status {os.system(rest)}\nThat is all.", ""
        elif verb == "ask":
            return await self.dialog("Which one?", ["Yes", "Red", "Red wine", "7"]), ""
        elif verb == "lines":
            return "\n".join(f"line {n}" for n in range(int(rest))), ""
        elif verb == "fail":
            return "", f"failed: {rest}"
        elif verb in ("/menu", "/blank"):
            self.show("Settings" if verb == "/menu" else "")
            while await self.key() != "\x1b":
                pass
        elif verb == "/nosuch":
            return f"Unknown command: {verb}", ""
        elif verb == "quit":
            sys.exit()
        elif command := next((flag[8:] for flag in self.flags if flag.startswith("answers=")), None):
            return subprocess.run(command, shell=True, input=prompt, text=True, capture_output=True).stdout.strip(), ""
        return f"got {len(prompt)}: {prompt.strip()[:20].splitlines()[0]}", ""

    async def run(self):
        self.write("\x1b[?2004h" + "\x1b[?1049h" * ("fullscreen" in self.flags))
        if "transcript" in self.flags:
            self.open_transcript()
        if "late" in self.flags:
            await self.held("start")
        if "trust" in self.flags and await self.dialog("Trust this folder?", ["No, exit", "Yes"]) != "Yes":
            return
        self.box()
        digesting, footer = False, ""
        while True:
            key, printed = await self.key(0.01 if self.tasks else None), ""
            if key is None:
                if not any(self.exists(file) for file, _ in self.tasks.values()):
                    continue
                printed, footer = await self.wake()
            elif key.startswith("\x1b[200~"):
                self.draft, digesting = self.draft + key[6:-6], "deaf" in self.flags
                if "nagging" in self.flags:
                    await self.dialog("Run update?", ["Yes", "No"])
            elif key == "\r" and digesting:
                digesting = False
                self.show("")
                await self.sleep(0.1)
            elif key == "\r" and self.draft:
                prompt, self.draft = self.draft, ""
                self.note(prompt)
                echo = "".join(f"| {line[:60]}\n" for line in prompt.split("\n")[:5])
                self.box("" if "instant" in self.flags else "working", echo)
                await self.sleep(0 if "instant" in self.flags else 0.1)
                answer, footer = await self.recorded_turn(prompt, prompt)
                printed = answer + "\n"
            elif key == "\x15":
                self.draft = self.draft[: self.draft.rfind("\n") + 1]
            elif key == "\x7f":
                self.draft = self.draft[:-1]
            elif key.isprintable():
                self.draft += key
            self.box(footer, printed)


if __name__ == "__main__":
    resized, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    signal.set_wakeup_fd(on_signal)
    signal.signal(signal.SIGWINCH, lambda *_: None)
    tty.setraw(0)
    next(Agent(sys.argv[1:]).run().__await__(), None)  # as a script it blocks, and so needs no event loop
