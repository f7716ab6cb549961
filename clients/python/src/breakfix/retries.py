"""Whether to send a failed request again. Each is safe to repeat, by its idempotency key or its seed."""

from dataclasses import dataclass

from breakfix.errors import ApiError, BreakfixError, UnreachableError

OUTAGE_STATUSES = (408, 502, 503, 504)


@dataclass
class Retries:
    """The record of one request's tries. Times are seconds since the first."""

    outage_timeout: float
    queue_timeout: float
    outage_began: float | None = None

    def should_retry(self, error: BreakfixError, now: float) -> bool:
        problem = error.problem if isinstance(error, ApiError) else None
        if problem and (problem.code == "still_preparing" or problem.status == 429):
            self.outage_began = None
            # The server bounds a preparation.
            return problem.code == "still_preparing" or now < self.queue_timeout
        if not (isinstance(error, UnreachableError) or (problem and problem.status in OUTAGE_STATUSES)):
            return False
        if self.outage_began is None:
            self.outage_began = now
        return now - self.outage_began < self.outage_timeout
