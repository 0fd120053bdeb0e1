"""--stop-time-hours as a budget: how much of it is spent, so that a run's schedule ends on time."""

from dataclasses import dataclass, replace
from typing import Any

# Kept back for choosing the searches: so many times what validating takes, or this share if less.
_CLOSING, _CLOSING_SHARE = 2.5, 0.15
_FIRST_GUESS = 0.02  # of the budget, for a validation and a save, until one has been timed


@dataclass
class Clock:
    """All times are seconds of the run, on which its workers agree. A checkpoint holds it."""

    limit: float
    spent: float = 0.0  # the share of the time for updates, from 0 to 1
    now: float = 0.0
    saving: float | None = None  # how long the last validation and save took
    chooses_searches: bool = False

    @property
    def reserve(self) -> float:
        """The time that is needed after the last update."""
        saving = _FIRST_GUESS * self.limit if self.saving is None else self.saving
        return saving + min(_CLOSING * saving, _CLOSING_SHARE * self.limit) * self.chooses_searches

    @property
    def left(self) -> float:
        """For updates."""
        return self.limit - self.reserve - self.now

    def resumed(self, saved: dict[str, Any] | None, seconds: float) -> "Clock":
        """Under another limit, the run is as far through its schedule as through that time."""
        if saved and saved["limit"] == self.limit:
            return replace(Clock(**saved), chooses_searches=self.chooses_searches)
        return replace(self, spent=min(seconds / self.limit, 1.0), now=seconds)

    def advance(self, now: float) -> None:
        """What is left of the schedule is spread over what is left of the time.

        So it neither jumps nor goes back after a slow start, or when the reserve changes.
        """
        passed, left, self.now = max(now - self.now, 0), self.left, now
        self.spent = 1.0 if passed >= left else self.spent + (1 - self.spent) * passed / left
