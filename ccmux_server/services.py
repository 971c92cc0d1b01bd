"""What all sessions of a server share."""

import os

from ccmux.config import Config, ConfigFile
from ccmux.paths import Paths
from ccmux.prices import Prices
from ccmux.rulefiles import RuleFiles
from ccmux.terminal.colours import Colours
from ccmux.terminal.terminal import Terminal
from ccmux_server.eventlog import EventLog
from ccmux_server.health import Counters, Problems
from ccmux_server.keeper_link import KeeperLink
from ccmux_server.segments import Segments
from ccmux_server.store import Store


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
        self.keeper = KeeperLink(paths)
        self.log = EventLog(Segments(paths.events), self.problems, lambda memo: self.keeper.send("memo", memo))
        self.store = Store(paths, self.problems)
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
