"""Chooses the tracker for a pattern file."""

from ccmux.detect.agents.claude import ClaudeTracker
from ccmux.detect.agents.generic import AgentTracker
from ccmux.detect.agents.rules import AgentRules
from ccmux.detect.reading import Tracker


def tracker_for(rules: AgentRules) -> Tracker:
    return ClaudeTracker(rules, rules.hooks) if rules.hooks else AgentTracker(rules)
