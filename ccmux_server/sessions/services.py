"""What all sessions of a server share."""

import os

from ccmux.base.paths import Paths
from ccmux.config.prices import Prices
from ccmux.config.settings import Config, ConfigFile
from ccmux.detect.identify.loading import RuleFiles
from ccmux.terminal.colours import Colours
from ccmux.terminal.terminal import Terminal
from ccmux_server.events.log import EventLog
from ccmux_server.events.segments import Segments
from ccmux_server.keeper.client import KeeperClient
from ccmux_server.sessions.store import SessionStore
from ccmux_server.system.health import Counters, Problems


class Services:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.signalled = False
        """Whether the server has been told to end, as at a shutdown."""
        self.counters = Counters()
        self.problems = Problems()
        self.config_file = ConfigFile(paths)
        self.prices = Prices(self.config.prices)
        self.rules = RuleFiles(paths)
        self.engine = Terminal(1, 1, history=0, engine=os.environ.get("CCMUX_ENGINE") or None).engine
        self.colours = Colours()
        """Those of the last terminal that told us."""
        self.keeper = KeeperClient(paths)
        self.log = EventLog(Segments(paths.events), self.problems, lambda memo: self.keeper.send("memo", memo))
        self.store = SessionStore(paths, self.problems)
        self._report_files()

    @property
    def config(self) -> Config:
        return self.config_file.config

    def refresh_files(self) -> bool:
        """Reads the config and the rules again if they changed. Returns whether they did."""
        if config_changed := self.config_file.refresh():
            self.prices = Prices(self.config.prices)
        rules_changed = self.rules.refresh()
        self._report_files()
        return config_changed or rules_changed

    def _report_files(self) -> None:
        self.problems.replace("files", [*filter(None, [self.config_file.problem]), *self.rules.problems])
