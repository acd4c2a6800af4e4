"""A cached property without a lock. Python 3.11's holds one, on which a process that forks meanwhile would hang."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class cached_property(Generic[Result]):
    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            raise AttributeError(f"{self._compute.__name__} belongs to an instance")
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
