"""What can be known of any agent from its process alone. Agents whose files say more have subclasses."""

from ccmux.base.text import from_wire, to_wire
from ccmux_server.agents.common.process import AgentProcess
from ccmux_server.agents.common.record import Conversation
from ccmux_server.agents.common.turns import Turns
from ccmux_server.agents.common.usage import ConversationUsage


class ConversationReader:
    """To one run of an agent."""

    def __init__(self, agent: str, turns: Turns) -> None:
        self.agent = agent
        self.turns = turns
        self.process: AgentProcess | None = None
        self.session_id: str | None = None
        self.transcript: str | None = None
        self.model: str | None = None
        self.cwd: str | None = None
        self.ledger: ConversationUsage | None = None
        self.behind = False
        """A slice was read, and more is left."""
        self.flushing = False
        """The agent has come to rest, and its last lines may not have reached its files yet."""
        self._saved = Conversation(agent)

    def restore(self, saved: Conversation) -> None:
        self._saved, self.model = saved, saved.model
        self.cwd = saved.cwd and from_wire(saved.cwd)
        if saved.session_id:
            self.open(saved.session_id, saved.transcript and from_wire(saved.transcript))

    def attach(self, process: AgentProcess) -> None:
        self.process = process
        self.cwd = self.cwd or process.cwd

    def open(self, session_id: str, transcript: str | None) -> None:
        self.session_id, self.transcript = session_id, transcript

    def poll(self) -> None:
        """Reads what is new."""

    @property
    def conversation(self) -> Conversation:
        process, saved = self.process, self._saved
        return Conversation(
            self.agent,
            self.session_id,
            self.transcript and to_wire(self.transcript),
            (process.config_dir and to_wire(process.config_dir)) if process else saved.config_dir,
            tuple(map(to_wire, process.argv)) if process else saved.argv,
            self.cwd and to_wire(self.cwd),
            process.pid if process else saved.pid,
            self.model,
        )
