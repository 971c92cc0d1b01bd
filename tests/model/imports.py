"""The rule that imports a conversation in a worktree. Its program ends at once, and its session is removed."""

from ccmux.errors import CcmuxError
from tests.model.machine import ready, result, step
from tests.model.project import files_in
from tests.support.stored import claude_conversation


@step(ready)
def import_conversation(machine, worktree):
    world, client = machine.world, machine.client
    name = f"import-{next(world.numbers)}"
    before = files_in(worktree.folder) if world.is_calm and not worktree.excuses else None
    path = claude_conversation(world.mux.home, worktree.folder, name)
    stored = path.read_bytes()
    imported = world.ask(client.import_conversation, name, name=name, run="true")
    world.stop_disturbing()
    assert path.read_bytes() == stored, "an import has changed the agent's file"
    assert before is None or files_in(worktree.folder) == before, f"rule 7: an import has changed {worktree}"
    if isinstance(imported, CcmuxError):
        assert before is None or "sandbox" in str(imported), f"rule 6: {imported}"
    else:
        assert not any(one.sandbox for one in client.ls() if one.worktree == str(worktree.folder)), (
            "outside its sandbox"
        )
    world.ask(client.kill, name)
    path.unlink()
    return result(imported)
