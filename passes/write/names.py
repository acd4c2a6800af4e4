"""Hands out names that are unique within a model."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._repeats = Counter[str]()

    def take(self, wanted: str) -> str:
        """Returns the name if it is free, and otherwise the name with a number."""
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}.{self._repeats[wanted]}"
        self._taken.add(name)
        return name
