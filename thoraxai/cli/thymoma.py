"""`thoraxai thymoma`, and its part of `thoraxai demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import thoraxai
from thoraxai.cli.options import Ct, Device, OutFolder, Outliner, Series
from thoraxai.cli.runs import print_result, start_run, with_estimator
from thoraxai.errors import RefusalError
from thoraxai.lesion.settings import BUNDLED_MODEL as BUNDLED_OUTLINER
from thoraxai.thymoma.form import BLANK, CONFIRMED, ReadingForm
from thoraxai.thymoma.settings import DEMONSTRATION_MODEL

Corners = tuple[float, float, float, float, float, float]


def thymoma(
    ct: Ct,
    out: OutFolder,
    box: Annotated[
        Corners | None,
        typer.Option(metavar="R0 A0 S0 R1 A1 S1", help="Opposite corners, in RAS millimetres."),
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The lesion's outline, in place of a box.")
    ] = None,
    confirm: Annotated[
        bool,
        typer.Option(
            "--confirm",
            help="You confirm a suspected thymoma with an enhancing solid part, and no visible "
            "invasion or spread. No probability is given without this.",
        ),
    ] = False,
    unenhanced: Annotated[
        Path | None, typer.Option(metavar="CT", help="The same chest without contrast.")
    ] = None,
    unenhanced_series: Annotated[
        str | None,
        typer.Option(metavar="NUMBER", help="Its DICOM series; alone, a series of CT itself."),
    ] = None,
    enhancement: Annotated[
        float | None,
        typer.Option(metavar="HU", help="The solid part's rise over the unenhanced scan."),
    ] = None,
    shape: Annotated[str | None, typer.Option(metavar="round|oval|lobulated|irregular")] = None,
    contour: Annotated[str | None, typer.Option(metavar="smooth|irregular")] = None,
    cystic_percent: Annotated[str | None, typer.Option(metavar="0-25|26-50|51-75|76-100")] = None,
    homogeneity: Annotated[str | None, typer.Option(metavar="homogeneous|heterogeneous")] = None,
    calcification: Annotated[bool | None, typer.Option()] = None,
    effusion: Annotated[bool | None, typer.Option(help="Pleural or pericardial.")] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A stage network, or none; by default the active one."),
    ] = None,
    outliner: Outliner = None,
    series: Series = None,
    device: Device = "auto",
) -> None:
    """Measure a thymoma, and estimate Masaoka-Koga stage I or II."""
    from thoraxai.imaging.segments import Segmentation
    from thoraxai.lesion.outlining import check_prompt, outline_lesion
    from thoraxai.lesion.prompts import Prompt
    from thoraxai.thymoma.labels import THYMOMA
    from thoraxai.thymoma.pipeline import analyse_thymoma
    from thoraxai.thymoma.result import ThymomaResult, table

    if (box is None) == (mask is None):
        raise RefusalError("Give either --box R0 A0 S0 R1 A1 S1 or --mask FILE.")
    form = ReadingForm(
        shape, contour, cystic_percent, enhancement, homogeneity, calcification, effusion
    ).over(CONFIRMED if confirm else BLANK)
    scan = start_run(ct, series, out, mask, unenhanced)
    plain = None
    if unenhanced or unenhanced_series:
        try:
            plain = thoraxai.read_scan(unenhanced or ct, series=unenhanced_series).volume
        except RefusalError as refusal:
            raise RefusalError(f"The unenhanced scan cannot be used. {refusal}") from refusal

    prompt = outlined_by = None
    if box:
        from thoraxai.lesion.model import LesionModel

        prompt = Prompt.box(box)
        check_prompt(prompt, scan.volume.grid)
        lesion_model = LesionModel(outliner, device)
        segment = outline_lesion(scan.volume, prompt, lesion_model, THYMOMA)
        outline, outlined_by = Segmentation(scan.volume.grid, (segment,)), lesion_model.identity
    else:
        outline = thoraxai.read_segmentation(mask, scan.volume.grid)

    def analyse(name: str | None) -> ThymomaResult:
        network = thoraxai.StageModel(name, device) if name else None
        if network and confirm:
            network.warm_up()
        return analyse_thymoma(
            scan.volume,
            outline,
            box=prompt,
            form=form,
            unenhanced=plain,
            model=network,
            outlined_by=outlined_by,
        )

    result = with_estimator("thymoma", model, analyse)
    if box:
        warnings = dict.fromkeys((*result.warnings, *lesion_model.cautions(scan.volume)))
        result = replace(result, warnings=tuple(warnings))
    written = thoraxai.write_thymoma_result(out, scan, result)
    print_result(written, table(written)[1:], out)
    if result.lesion and not confirm:
        typer.echo("If all three hold, run it again with --confirm.")


def demo_thymoma(out: Path) -> None:
    """Generate a mass that breaches its capsule, and write its report under `out/thymoma`."""
    from thoraxai.imaging.mask_files import write_label_image
    from thoraxai.thymoma.phantom import thymoma_phantom

    phantom = thymoma_phantom(breach=True)
    enhanced, plain = out / "thymoma-phantom.nii.gz", out / "thymoma-phantom-unenhanced.nii.gz"
    write_label_image(enhanced, phantom.ct)
    write_label_image(plain, phantom.unenhanced)
    volume_ml = phantom.mask.sum() * phantom.ct.grid.voxel_ml
    typer.echo(f"Generated a chest with a mass of {volume_ml:.0f} mL that breaches its capsule.")
    corners = phantom.box.corners_ras_mm[[0, -1]].ravel().tolist()
    thymoma(
        enhanced,
        out / "thymoma",
        box=tuple(corners),
        confirm=True,
        unenhanced=plain,
        model=DEMONSTRATION_MODEL,
        outliner=BUNDLED_OUTLINER,
    )
