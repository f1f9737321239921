"""Features as a CSV file, with a row for each label and the settings that made it."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thoraxai.cohort.table import spreadsheet_safe
from thoraxai.files import write_text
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
    text = io.StringIO()
    writer = csv.DictWriter(text, ["label", "label_name", *names, *provenance], lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {"label": label.value, "label_name": spreadsheet_safe(label.name)} | row | provenance
        for label, row in features
    )
    # Excel needs the mark to read UTF-8, and other readers trip over it, so only where it matters.
    mark = "" if text.getvalue().isascii() else "\N{BYTE ORDER MARK}"
    write_text(path, mark + text.getvalue())
