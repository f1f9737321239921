"""`thoraxai pleura`."""

from pathlib import Path
from typing import Annotated

import typer

import thoraxai
from thoraxai.cli.options import Ct, Device, ModelName, OutFolder, Series
from thoraxai.cli.runs import print_result, start_run
from thoraxai.pleura.settings import BUNDLED_MODEL


def pleura(
    ct: Ct,
    out: OutFolder,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure this outline; run no model.")
    ] = None,
    series: Series = None,
    model: ModelName = BUNDLED_MODEL,
    device: Device = "auto",
) -> None:
    """Outline and measure pleural effusion."""
    from thoraxai.pleura.result import table

    scan = start_run(ct, series, out, mask)
    if mask:
        outline = thoraxai.read_segmentation(mask, scan.volume.grid)
        result = thoraxai.measure_pleura(scan.volume, outline)
    else:
        cascade = thoraxai.PleuraModel(model, device)
        cascade.warm_up()
        result = thoraxai.analyse_pleura(scan.volume, cascade)
    written = thoraxai.write_pleura_result(out, scan, result)
    has_fluid = result.right.volume_ml or result.left.volume_ml
    print_result(written, table(written) if has_fluid else [], out)


def demo_pleura(out: Path) -> None:
    """Outline the effusions of a generated chest."""
    from thoraxai.imaging.mask_files import write_label_image
    from thoraxai.imaging.phantom import chest_phantom

    phantom = chest_phantom()
    scan_path = out / "chest-phantom.nii.gz"
    write_label_image(scan_path, phantom.ct)
    right_ml, left_ml = (
        fluid.sum() * phantom.ct.grid.voxel_ml
        for fluid in (phantom.right_fluid, phantom.left_fluid)
    )
    typer.echo(
        f"Generated a chest with {right_ml:.0f} mL on the right, {left_ml:.0f} mL on the left."
    )
    pleura(scan_path, out / "pleura")
