"""A verifiers environment: `vf-eval breakfix-verifiers`. verifiers finds plug-ins only by a top-level module's name."""

from breakfix_verifiers.env import BreakfixEnv
from breakfix_verifiers.harness import BreakfixHarness
from breakfix_verifiers.taskset import BreakfixTaskset

__all__ = ["BreakfixEnv", "BreakfixHarness", "BreakfixTaskset"]
