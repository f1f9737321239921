"""How the command of every task starts and ends."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

import thoraxai
from thoraxai.errors import RefusalError
from thoraxai.learning.library import NO_MODEL, active_model

if TYPE_CHECKING:
    from thoraxai.imaging.reading import Scan
    from thoraxai.nodule.result import NoduleResult
    from thoraxai.pleura.result import PleuraResult
    from thoraxai.thymoma.result import ThymomaResult

Result = TypeVar("Result", "NoduleResult", "PleuraResult", "ThymomaResult")


def start_run(ct: Path, series: str | None, out: Path, *other_inputs: Path | None) -> "Scan":
    """Read and check the scan, before torch is loaded, so that a refusal is quick."""
    from thoraxai.imaging.validation import check_ct
    from thoraxai.reporting.case_folder import FILE_NAMES

    if out.is_file():
        raise RefusalError(f"--out must name a folder, and {out} is a file.")
    for given in filter(None, (ct, *other_inputs)):
        if given.resolve() in {(out / name).resolve() for name in FILE_NAMES}:
            raise RefusalError(f"The results would replace {given}. Choose another --out folder.")
    scan: Scan = thoraxai.read_scan(ct, series=series)
    check_ct(scan.volume)
    return scan


def parse_pairs(option: str, entries: Sequence[str]) -> dict[str, str]:
    """The `NAME=VALUE` entries of an option."""
    pairs: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals):
            raise RefusalError(f"{option} takes NAME=VALUE, and not '{entry}'.")
        if pairs.setdefault(name, value) != value:
            raise RefusalError(f"{option} has two values for {name}.")
    return pairs


def check_clinical(given: Collection[str], columns: Collection[str], option: str) -> None:
    """Refuse a value that the model would ignore, such as one under a misspelt name."""
    if unused := [name for name in given if name not in columns]:
        takes = f"It takes: {', '.join(columns)}." if columns else f"Name one with {option}."
        raise RefusalError(f"No model here uses the clinical value '{unused[0]}'. {takes}")


def with_estimator(
    kind: str, named: str | None, run: Callable[[str | None], Result], *, needed: bool = False
) -> Result:
    """`run` with the named model, or else the active one. It is given None for no model.

    A model that is merely active must not cost the measurements, so unless it is `needed`, its
    refusal becomes a warning. One that has another cause comes again without the model.
    """
    name = named or active_model(kind)
    if name == NO_MODEL:
        return run(None)
    try:
        return run(name)
    except RefusalError as refusal:
        if named or needed:
            raise
        result: Result = run(None)
        return replace(
            result,
            warnings=(*result.warnings, f"The active model, {name}, was not used. {refusal}"),
        )


def print_result(
    written: dict[str, Any], rows: Sequence[Sequence[str]], out: Path, *notes: str
) -> None:
    """Show what was written to `out`, with the rows in aligned columns."""
    typer.echo(f"Scan: {written['scan']}\n{written['summary']}")
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    for row in rows:
        line = "".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        typer.echo(f"  {line}".rstrip().translate({0x2013: "-", 0xB3: "3", 0xD7: "x"}))
    for note in notes:
        typer.echo(note)
    for warning in written["warnings"]:
        typer.echo(f"Warning: {warning}", err=True)
    typer.echo(f"Report: {out / 'report.html'}")
