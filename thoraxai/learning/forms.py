"""What a reader's forms have in common. A blank is None, and never a "no"."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from thoraxai.errors import RefusalError

Value = str | bool | float

YES_OR_NO: Mapping[Value, str] = {True: "Yes", False: "No"}


@dataclass(frozen=True)
class Item:
    """One line of a form.

    Attributes:
        key: Its field of the form, and its key in JSON.
        title: What a reader sees.
        choices: Each stored value with its text.
    """

    key: str
    title: str
    choices: Mapping[Value, str]

    def text(self, value: Value) -> str:
        """A value as a reader sees it."""
        return self.choices[value]

    def check(self, value: object) -> None:
        """Refuse a value that this item cannot hold."""
        # The types are compared because 1 == True.
        if not any(type(value) is type(one) and value == one for one in self.choices):
            allowed = ", ".join(str(choice).lower() for choice in self.choices)
            raise RefusalError(f"{self.title} cannot be {value!r}. Use one of: {allowed}.")


@dataclass(frozen=True)
class Form:
    """A subclass has a field for each of its `items`, which is None unless it is answered."""

    items: ClassVar[tuple[Item, ...]]

    def __post_init__(self) -> None:
        for item in self.items:
            if (value := getattr(self, item.key)) is not None:
                item.check(value)

    @classmethod
    def from_json(cls, entries: Mapping[str, Any]) -> Self:
        """Read what `to_json` wrote, and refuse an unknown item or value."""
        keys = [item.key for item in cls.items]
        if unknown := [key for key in entries if key not in keys]:
            raise RefusalError(f"The form has no item '{unknown[0]}'. It has: {', '.join(keys)}.")
        return cls(**entries)

    def to_json(self) -> dict[str, Value]:
        """The answers by key, without the blanks."""
        return {key: value for key, value in asdict(self).items() if value is not None}
