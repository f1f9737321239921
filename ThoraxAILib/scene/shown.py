"""The numbers that a panel shows for a scan."""

from dataclasses import dataclass

from thoraxai.tasks import Json
from ThoraxAILib.scene.outlines import Author


@dataclass(frozen=True)
class Shown:
    """The numbers that count now: the reader's once they have drawn, else the model's."""

    author: Author
    result: Json | None
    is_current: bool


def with_remarks_of(outlined: Json, measured: Json) -> Json:
    """An outline's numbers, with the identity and the warnings of the model that drew it."""
    warnings = dict.fromkeys([*outlined.get("warnings", ()), *measured["warnings"]])
    models = [*outlined["models"][:1], *measured["models"]]
    return measured | {"models": models, "warnings": list(warnings)}
