"""`thoraxai doctor`: whether this installation works, and on what hardware."""

import platform
from importlib import metadata

import typer

import thoraxai
from thoraxai.errors import RefusalError

PACKAGES = ("torch", "numpy", "scipy", "SimpleITK", "pydicom", "safetensors")


def doctor() -> None:
    """Check the installation by running the bundled model on a generated chest."""
    typer.echo(f"ThoraxAI {thoraxai.__version__}")
    typer.echo(f"Python {platform.python_version()} on {platform.platform()}")
    try:
        typer.echo(", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES))
        model = thoraxai.PleuraModel()
    except (ImportError, OSError) as error:
        raise RefusalError(
            f"A package is missing or broken ({error}). Install it again."
        ) from error
    from thoraxai.imaging.phantom import chest_phantom
    from thoraxai.learning.metrics import score_outline

    model.warm_up()
    typer.echo(f"Models run on: {model.runtime.device_name}")
    if note := model.runtime.unused_gpu_note():
        typer.echo(note)
    phantom = chest_phantom()
    result = thoraxai.analyse_pleura(phantom.ct, model)
    outline = result.segmentation.segments[0].to_mask(phantom.ct.grid)
    dice = score_outline(outline, phantom.right_fluid, phantom.ct.grid).dice
    if dice < 0.8:
        raise RefusalError(
            f"The model gives a wrong outline here (Dice {dice:.2f}). Reinstall torch."
        )
    typer.echo(
        f"The generated chest took {result.analysis_seconds:.1f} s, Dice {dice:.2f}. All is well."
    )
