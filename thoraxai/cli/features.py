"""`thoraxai features`."""

from pathlib import Path
from typing import Annotated

import typer

import thoraxai
from thoraxai.cli.options import Ct, Series
from thoraxai.errors import RefusalError


def features(
    ct: Ct,
    mask: Annotated[Path, typer.Argument(metavar="MASK", help="A label image or a .seg.nrrd.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE.csv", help="The table to write.")],
    series: Series = None,
    parameters: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run this parameter file through PyRadiomics."),
    ] = None,
) -> None:
    """Write the radiomic features of each label in a mask."""
    from thoraxai.imaging.validation import check_ct
    from thoraxai.radiomics.extraction import SETTINGS, extract_features
    from thoraxai.radiomics.pyradiomics_adapter import PyRadiomics
    from thoraxai.radiomics.table import write_features

    _check_out(out, ct, mask, parameters)
    extract, engine, settings = extract_features, f"ThoraxAI {thoraxai.__version__}", SETTINGS
    if parameters:
        other = PyRadiomics(parameters)
        extract, engine, settings = other.extract_features, other.version, other.settings
    scan = thoraxai.read_scan(ct, series=series)
    check_ct(scan.volume)
    segments = thoraxai.read_segmentation(mask, scan.volume.grid).segments
    rows = [(part.label, extract(scan.volume, part)) for part in segments if part.voxel_count]
    if not rows:
        raise RefusalError("The mask is empty. Outline at least one lesion.")
    write_features(out, rows, engine, settings)

    empty = [f"'{part.label.name}' is empty." for part in segments if not part.voxel_count]
    for warning in (*scan.warnings, *empty):
        typer.echo(f"Warning: {warning}", err=True)
    labels = "1 label" if len(rows) == 1 else f"{len(rows)} labels"
    typer.echo(f"Scan: {scan.source}\n{len(rows[0][1]):,} features of {labels}: {out}")


def _check_out(out: Path, *inputs: Path | None) -> None:
    if out.exists() and any(given and given.exists() and out.samefile(given) for given in inputs):
        raise RefusalError(f"The table would replace {out}, which is an input. Change --out.")
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise RefusalError("--out must name a file that ends with .csv.")
