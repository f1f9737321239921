"""Plain Python callbacks, so that the scene layer needs no Qt."""

from collections.abc import Callable
from typing import Generic, ParamSpec

Arguments = ParamSpec("Arguments")


class Signal(Generic[Arguments]):
    """Calling it calls everything that is connected to it."""

    def __init__(self) -> None:
        self._listeners: list[Callable[Arguments, object]] = []

    def connect(self, listener: Callable[Arguments, object]) -> None:
        """Add a listener."""
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[Arguments, object]) -> None:
        """Remove a listener."""
        self._listeners.remove(listener)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        """Tell every listener."""
        for listener in tuple(self._listeners):
            listener(*args, **kwargs)
