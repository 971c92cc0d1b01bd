"""The standard scenario: what a person and the model do, and which states are right meanwhile.

A label comes from the scripted API's clock, the keys sent or a file that a command makes. A dialog starts when its text
is on the screen, and a turn is over when the screen has stopped changing. Between a cause and its effect, and where a
screen need not tell two states apart, both are right. ccmux's detection is never asked.
"""

import re
import time

from tests.support.agents import use_of
from tests.support.mux import wait_for
from tests.support.script import Hold, fail, say, think

WAITING = "awaiting_confirmation"
START_UP_S = 60
LOOK_S = 1.5
"""How long each state is held, at least."""


class Scenario:
    def __init__(self, setup, take, api, project, words):
        self.setup, self.take, self.api, self.project, self.words = setup, take, api, project, words
        self.seen = {}
        """The bottom of the agent's own screen in a dialog and at work, for answers to quote."""

    def play(self):
        # Dialogs come first: once one is quoted, waiting for its text would no longer find its start.
        with_dialogs = [self.answer, self.command, self.refusal, self.edit, self.question, self.interrupted_command]
        others = [self.quotations, self.draft, self.interrupt, self.retry, self.error, self.resizes, self.menu]
        self.start()
        for group in (with_dialogs, others):
            for part in self.words.sample(group, len(group)):
                if part.__name__ not in self.setup.cannot_play:
                    part()
        self.take.label("exited", "told to quit")
        self.take.press(self.setup.keys["quit"])
        self.take.process.wait(START_UP_S)
        self.take.settle()

    # The parts

    def start(self):
        self.take.label("starting", "process spawned")
        for dialog in self.setup.first_dialogs:
            self.take.expect(dialog["asks"], START_UP_S)
            self.stay(WAITING, "dialog at start-up")
            self.take.label("starting", "starting after the dialog")
            self.take.press(dialog["approve"])
            self.take.settle()
        self.take.expect(self.setup.ready, START_UP_S)
        self.take.settle()
        self.stay("idle", "first prompt")

    def answer(self):
        thought, text = think(self.words.paragraph()).over(2), say(self.words.paragraph()).over(2)
        self.submit([thought, reasoned := Hold(), text, end := Hold()])
        self.take.label("thinking", "reasoning")
        reasoned.wait_until_reached()
        self.seen["at work"] = self.bottom()
        reasoned.release()
        self.finish(end)

    def command(self):
        after, end = self.run_command()
        self.take.changing_to("thinking")
        (self.project / "go").touch()
        self.go_on(after, end, "approve", "thinking tool_use")

    def interrupted_command(self):
        if "approve" in self.setup.ends_turn:
            return  # It would ask what to do with the echo of the key, as with any output.
        after, _ = self.run_command()
        self.stop("interrupted in a command")
        (self.project / "go").touch()
        assert not after.reached.wait(LOOK_S), "the keys did not interrupt the agent"

    def refusal(self):
        if "asks" in self.setup.tools["shell"]:
            after, end = self.use("shell", "thinking tool_use", command=f"rm {self.words.file('log')}")
            self.take.resize(*self.other_size())
            self.stay(WAITING, "TRAP: resized in a dialog")
            self.take.resize(*self.take.size)
            self.stay(WAITING, "TRAP: resized back in a dialog")
            self.reply("shell", "deny", "thinking tool_use")
            self.go_on(after, end, "deny", "thinking tool_use")

    def edit(self):
        if "write" in self.setup.tools:
            content = self.words.listing(self.words.choice((2, 6, 60))) + "\n"
            path = self.project / self.words.file("txt")
            after, end = self.use("write", "thinking coding tool_use", path=path, content=content)
            self.reply("write", "approve", "thinking coding tool_use")
            self.go_on(after, end, "approve", "thinking coding")
            assert path.exists(), "the agent did not write the file"

    def question(self):
        if "question" in self.setup.tools:
            question = f"Which {self.words.thing()} should go first?"
            after, end = self.use("question", "thinking tool_use", question=question, first="Older", second="Newer")
            self.reply("question", "approve", "thinking tool_use")
            self.go_on(after, end, "approve", "thinking tool_use")

    def quotations(self):
        fenced = self.words.sample((True, False), 2)
        for (what, rows), fence in zip(self.seen.items(), fenced, strict=False):
            text = f"{self.words.sentence()}\n\n" + (f"```\n{rows}\n```" if fence else rows)
            self.submit([say(text).over(2), end := Hold()])
            self.finish(end, note=f"TRAP: quotes its own screen {what}")
            self.stay("idle", f"TRAP: idle below a quotation of its screen {what}")

    def draft(self):
        draft = self.words.choice(("1. Yes, allow once", "Do you want to proceed?", "Thinking... (esc to cancel, 3s)"))
        self.submit([say(self.words.paragraph()).over(4), end := Hold()])
        self.take.label("thinking", "TRAP: a draft typed in mid-turn")
        self.type(draft)
        self.finish(end, note="TRAP: streaming above a draft")
        self.stay("idle", "TRAP: idle with a draft")
        self.type("\x7f" * len(draft))

    def interrupt(self):
        self.submit([say(self.words.paragraph()).over(2), held := Hold(), say(" Unheard.")])
        self.take.label("thinking", "streaming an answer")
        held.wait_until_reached()
        self.stay("thinking", "TRAP: the stream has stalled", 3)
        self.stop("interrupted in an answer")
        held.release()
        self.take.settle()
        assert "Unheard" not in self.take.text(), "the keys did not interrupt the agent"

    def retry(self):
        if self.setup.retries:
            self.submit([fail(500)], [fail(500)], [again := Hold(), say(self.words.sentence()).over(1), end := Hold()])
            self.take.label("thinking", "RETRYING: HTTP 500")
            again.wait_until_reached(START_UP_S)
            again.release()
            self.finish(end)

    def error(self):
        self.submit([fail(400)])
        self.take.changing_to("error")
        self.take.expect(self.setup.error, START_UP_S)
        self.take.label("error", "HTTP 400; back at the prompt", self.take.settle())
        time.sleep(LOOK_S)
        self.take.label("error idle", "after an error")
        self.submit([say(self.words.sentence()).over(1), end := Hold()])
        self.finish(end)

    def resizes(self):
        self.submit([say(self.words.listing(self.take.size[1] + 10)).over(4), end := Hold()])
        self.stay("thinking", "streaming an answer taller than the window")
        self.take.resize(*self.other_size())
        self.finish(end, note="TRAP: resized in mid-turn")
        self.take.resize(*self.take.size)
        self.stay("idle", "TRAP: resized at rest", 2)

    def menu(self):
        if keys := self.setup.keys.get("menu"):
            self.take.label("idle", "TRAP: a menu that the user opened")
            self.take.press(keys)
            time.sleep(LOOK_S)
            self.take.settle()
            self.take.until(lambda: not self.looks_busy(), "the menu to open")
            time.sleep(LOOK_S)
            # An agent that is behind would read this Escape and the next letter as one key.
            shown = self.take.text()
            self.take.send("\x1b")
            self.take.until(lambda: self.take.text() != shown, "the menu to close")
            self.take.settle()
            self.stay("idle", "menu closed")

    # What the parts are made of

    def stay(self, accept, note, seconds=LOOK_S):
        self.take.label(accept, note)
        time.sleep(seconds)

    def type(self, text):
        for character in text:
            self.take.send(character)
            time.sleep(0.04)

    def bottom(self):
        return "\n".join(self.take.text().splitlines()[-14:])

    def looks_busy(self):
        return self.setup.busy and re.search(self.setup.busy, self.take.text(), re.M)

    def other_size(self):
        return self.words.narrow() if self.take.size[0] >= 100 else self.words.wide()

    def submit(self, *replies):
        """Types a prompt, and returns as the model starts on the first of these replies."""
        prompt, asked = self.words.prompt(), Hold()
        replies = list(replies)

        def next_reply(_):
            self.api.hold(asked)
            # HTTP 400 is given to every retry too.
            return replies[0] if replies == [[fail(400)]] else replies.pop(0) if replies else None

        self.api.script = {prompt: next_reply}
        self.take.label(" ".join(self.take.labels[-1][1]), "user typing")
        self.type(prompt)
        # An agent that is behind would take the prompt and Enter for one paste.
        self.take.expect(r"\W+".join(prompt.split()[-2:]))
        self.take.settle()
        self.take.changing_to("thinking")
        self.take.send("\r")
        asked.wait_until_reached()
        self.stay("thinking", "submitted; waiting for the first token")
        asked.release()

    def finish(self, end, accept="thinking", note="streaming an answer"):
        self.take.label(accept, note)
        end.wait_until_reached()
        self.take.changing_to("idle")
        end.release()
        self.rest("turn finished")

    def rest(self, note):
        # After a dialog has closed, the agent may look busy once more, and stand still so.
        for _ in range(2):
            self.take.until(lambda: not self.looks_busy(), "the end of the turn")
            still_since = self.take.settle()
            if not self.looks_busy():
                break
        self.take.label("idle", note, still_since)
        time.sleep(LOOK_S / 2)

    def stop(self, note):
        self.take.changing_to("idle thinking")
        self.take.press(self.setup.keys["interrupt"])
        # On a loaded machine, an agent may read two Escapes at once and take them for another key.
        for _ in range(3):
            with self.take.changed:
                if self.take.changed.wait_for(lambda: not self.looks_busy(), 5):
                    break
            self.take.press(self.setup.keys["interrupt"])
        self.rest(note)
        # Some agents put the prompt back in the box.
        self.take.send("\x15")

    def use(self, kind, accept, **values):
        """Has the model use a tool, up to its dialog if it has one. Returns the holds around the model's next reply."""
        step, after, end = use_of(self.setup, kind, **values).over(1), Hold(), Hold()
        self.submit([step, called := Hold()], [after, say(self.words.sentence()).over(1), end])
        self.take.label(accept, f"the model is writing a call of its {kind} tool")
        called.wait_until_reached()
        asks = self.setup.tools[kind].get("asks")
        self.take.changing_to(WAITING if asks else accept)
        called.release()
        if asks:
            self.take.expect(asks)
            self.stay(WAITING, f"{kind} dialog")
            self.seen["in a dialog"] = self.bottom()
        return after, end

    def reply(self, kind, answer, accept):
        tool = self.setup.tools[kind]
        if "asks" in tool:
            self.take.changing_to(accept + " idle" * (answer in self.setup.ends_turn))
            self.take.press(tool.get(answer) or self.setup.keys[answer])

    def run_command(self):
        script, started = self.words.file("sh"), self.project / "started"
        # An agent that does not go back to the model would ask what to do with the output.
        output = "" if "approve" in self.setup.ends_turn else f"echo '{self.words.sentence()}'\n"
        (self.project / script).write_text(f"{output}touch started\nuntil [ -e go ]; do sleep 0.1; done\n")
        for file in (started, self.project / "go"):
            file.unlink(missing_ok=True)
        holds = self.use("shell", "thinking tool_use", command=f"sh {script}")
        self.reply("shell", "approve", "thinking tool_use")
        wait_for(started.exists, "the command to start")
        self.stay("tool_use", "command running", 3)
        return holds

    def go_on(self, after, end, answer, accept):
        if answer in self.setup.ends_turn:
            self.take.changing_to("idle")
            self.rest(f"the turn ends after {answer}")
        else:
            after.wait_until_reached()
            self.stay(accept, f"waiting for the model after {answer}")
            after.release()
            self.finish(end, accept)
