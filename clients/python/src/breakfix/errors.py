"""What the package raises."""

from breakfix.models import Problem


class BreakfixError(Exception):
    """The base of the package's errors."""


class UnreachableError(BreakfixError):
    """No reply came from the server."""


class HarnessError(BreakfixError):
    """breakfix or the cluster failed. It says nothing about the agent."""


class EpisodeEndedError(BreakfixError):
    """The episode was over before the request came, as when its time ran out."""


class ApiError(BreakfixError):
    """The server refused or failed a request."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem.status} {self.problem.title}: {self.problem.detail}"
