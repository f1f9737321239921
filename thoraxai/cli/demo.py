"""`thoraxai demo`."""

from pathlib import Path

import typer

from thoraxai.cli.nodule import demo_nodule
from thoraxai.cli.options import OutFolder
from thoraxai.cli.pleura import demo_pleura
from thoraxai.cli.thymoma import demo_thymoma


def demo(out: OutFolder = Path("thoraxai-demo")) -> None:
    """Run all three modules on generated chests, and write their reports."""
    parts = {"PleuraAI": demo_pleura, "ThymomaStage": demo_thymoma, "NoduleFGP": demo_nodule}
    for module, run in parts.items():
        typer.echo(f"\n== {module}")
        run(out)
