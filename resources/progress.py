"""Counting what a run buys."""

from threading import Lock


class Progress:
    """Counts silently. The terminal and Dagster's log show it by overriding `show`."""

    def __init__(self) -> None:
        self.tokens = 0
        self.judgments = 0
        self.step = ""
        self.activity = ""
        self.done = self.total = 0
        self._lock = Lock()

    def begin(self, activity: str, total: int) -> None:
        self.activity, self.done, self.total = activity, 0, total
        self.show()

    def advance(self, answers: int, *, tokens: int, judgments: int = 0) -> None:
        with self._lock:
            self.done += answers
            self.tokens += tokens
            self.judgments += judgments
            self.show()

    def note(self, message: str) -> None:
        """Tell the user something that is not an error."""

    def show(self) -> None:
        """Called after every change."""
