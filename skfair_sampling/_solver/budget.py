"""How much work a solve may do, and what it says while doing it."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from skfair_sampling._core.parameters import check_number

StoppedBy = Literal["work_limit", "time_limit", "precision", "solver_error"]


@dataclass
class Budget:
    """Limits on one call of the sampler, and a note of what got in its way.

    Each stage counts its own work against a default times `work_limit`, so that the
    result does not depend on the machine's load. Only `time_limit` reads the clock.
    """

    work_limit: float = 1.0
    time_limit: float | None = None
    verbose: bool = False
    timed_out: bool = False
    cbc_failed: bool = False
    past_precision: bool = False  # CBC finished, with numbers too large to trust it
    _started: float = field(default_factory=time.monotonic)
    _last_report: float = -math.inf

    def __post_init__(self) -> None:
        check_number("work_limit", self.work_limit, 0)
        if self.time_limit is not None and self.time_limit != math.inf:
            check_number("time_limit", self.time_limit, 0)

    @property
    def spent(self) -> Literal["work_limit", "time_limit"]:
        """The limit that the user could raise."""
        return "time_limit" if self.timed_out else "work_limit"

    @property
    def stopped_by(self) -> StoppedBy:
        """Why a search ended with no proof."""
        if self.cbc_failed:
            return "solver_error"
        return "precision" if self.past_precision and not self.timed_out else self.spent

    @contextmanager
    def scaled(self, share: float) -> Iterator[None]:
        """Allow only this share of the work, for a while."""
        whole = self.work_limit
        self.work_limit = share * whole
        try:
            yield
        finally:
            self.work_limit = whole

    def seconds_left(self) -> float:
        """Return the time until the limit, which may be infinite."""
        if self.time_limit is None:
            return math.inf
        return self._started + self.time_limit - time.monotonic()

    def expired(self) -> bool:
        """Tell whether the time is up, and remember it."""
        self.timed_out = self.timed_out or self.seconds_left() <= 0
        return self.timed_out

    def report(self, stage: str, *, throttle: bool = False, **figures: float) -> None:
        """Print a line of progress; with `throttle`, at most one a second."""
        if not self.verbose:
            return
        now = time.monotonic()
        if throttle and now < self._last_report + 1:
            return
        self._last_report = now
        shown = "".join(f"  {name} {value:.10g}" for name, value in figures.items())
        print(f"[{now - self._started:6.2f} s] {stage:<10}{shown}", file=sys.stderr)
