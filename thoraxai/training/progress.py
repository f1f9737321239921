"""The progress of a whole training, as JSON for a panel or a progress bar."""

import re
import threading
import time
from collections.abc import Callable
from typing import Self

from thoraxai.cohort.storage import Json

SHORTEST_GAP_SECONDS = 0.5
LONGEST_GAP_SECONDS = 10.0
SETTLING_SECONDS = 3.0


class Reporter:
    """Tells `on_progress` at most twice a second and, inside a `with` block, at least every 20 s.

    During a long silent step the news is repeated from another thread, never two calls at once.
    """

    def __init__(self, on_progress: Callable[[Json], None] | None) -> None:
        self._on_progress = on_progress or (lambda news: None)
        self._news: Json = {"share": 0.0, "stage": "Starting", "run": None, "step": 0, "loss": None}
        self._span, self._steps = (0.0, 0.0), 1
        self._steps_by_run: dict[str, int] = {}
        self._first_work: tuple[float, float] | None = None
        self._told_at = time.monotonic() - SHORTEST_GAP_SECONDS
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._pulse = threading.Thread(target=self._repeat, daemon=True)

    def __enter__(self) -> Self:
        self._pulse.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._pulse.join()

    def begin(self, stage: str, span: tuple[float, float], steps: int = 0) -> None:
        """Start a stage that takes the share from one value to another, in so many steps."""
        self._span, self._steps, self._steps_by_run = span, max(steps, 1), {}
        self._update(0, stage=stage, run=None, step=0, loss=None)

    def advance(self, done: float) -> None:
        """Say how much of the stage is done, from 0 to 1."""
        self._update(done)

    def on_step(self, run: str, done: int, steps: int | None, loss: float | None) -> None:
        """The trainer's watcher."""
        if steps is not None:
            self._steps_by_run[run] = done
            name = re.sub(r"-[0-9a-f]{12}$", "", run)
            self._update(
                sum(self._steps_by_run.values()) / self._steps,
                run=f"{self._news['stage']}: {name}",
                step=done,
                loss=loss,
            )
        # What a resumed run skips comes before its first loss, and must not count as speed.
        if loss is not None and self._first_work is None:
            self._first_work = time.monotonic(), self._news["share"]

    def _update(self, done: float, **news: object) -> None:
        low, high = self._span
        self._news = self._news | news | {"share": low + (high - low) * min(done, 1)}
        self._tell(SHORTEST_GAP_SECONDS)

    def _repeat(self) -> None:
        while not self._ended.wait(LONGEST_GAP_SECONDS / 4):
            self._tell(LONGEST_GAP_SECONDS)

    def _tell(self, after_seconds: float) -> None:
        with self._lock:
            if time.monotonic() - self._told_at >= after_seconds:
                self._on_progress(self._news | {"seconds_left": self._seconds_left()})
                self._told_at = time.monotonic()

    def _seconds_left(self) -> int | None:
        if self._first_work is None:
            return None
        share, (since, first_share) = self._news["share"], self._first_work
        seconds = time.monotonic() - since
        if seconds < SETTLING_SECONDS or share <= first_share:
            return None
        return int(seconds * (1 - share) / (share - first_share))
