"""Features as a CSV file, with a row for each label and the settings that made it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thoraxai.cohort.table import write_csv
from thoraxai.imaging.segments import Label


def write_features(
    path: Path,
    features: list[tuple[Label, dict[str, float]]],
    engine: str,
    settings: Mapping[str, Any],
) -> None:
    """Write the table. As in PyRadiomics, `diagnostics_` marks a column that is no feature."""
    names = dict.fromkeys(name for _, row in features for name in row)
    provenance = {"diagnostics_engine": engine, "diagnostics_settings": json.dumps(settings)}
    rows = (
        [label.value, label.name, *map(row.get, names), *provenance.values()]
        for label, row in features
    )
    write_csv(path, [["label", "label_name", *names, *provenance], *rows], number=str)
