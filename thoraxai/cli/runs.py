"""How the command of every task starts and ends."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import thoraxai
from thoraxai.errors import RefusalError

if TYPE_CHECKING:
    from thoraxai.imaging.reading import Scan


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
