"""`thoraxai models`: list, read, install, export and pack models."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import thoraxai
from thoraxai.cli.options import OutFolder
from thoraxai.errors import RefusalError
from thoraxai.files import replacing, write_text
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX, find_model, model_paths, site_folder
from thoraxai.pleura.settings import STAGES

app = typer.Typer(help="List, install and export models.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="An installed model's name, or a model file.")]


@app.callback(invoke_without_command=True)
def list_models(context: typer.Context) -> None:
    """List the installed models."""
    if context.invoked_subcommand:
        return
    from thoraxai.learning.model_file import read_model

    for path in model_paths():
        try:
            card = read_model(path).card
        except RefusalError as refusal:
            typer.echo(f"{path.stem}: {refusal}")
            continue
        origin = "bundled" if path.parent == BUNDLED_FOLDER else "this site's"
        typer.echo(f"{path.stem}: {card.task}, {origin}, {card.licence}")
        if dice := card.metrics.get("dice"):
            typer.echo(
                "  Dice {mean:.2f} (95% CI {low:.2f} to {high:.2f}, {patients} patients)".format(
                    **dice
                )
            )
    typer.echo(f"This site's models are kept in {site_folder()}")


@app.command()
def show(name: Name) -> None:
    """Print a model's card as JSON."""
    from thoraxai.learning.model_file import read_model

    model = read_model(find_model(name))
    typer.echo(json.dumps(asdict(model.card) | {"sha256": model.sha256}, indent=2))


@app.command()
def add(file: Path) -> None:
    """Check a model file and install it for this site."""
    from thoraxai.learning.model_file import read_model, write_model

    model = read_model(file)
    if file.stem in {path.stem for path in model_paths()}:
        raise RefusalError(f"A model named {file.stem} is installed. Rename the file to add it.")
    write_model(site_folder() / f"{file.stem}{SUFFIX}", model)
    typer.echo(f"Installed. Use it with --model {file.stem}, or choose it in the panel.")


@app.command()
def export(name: Name, out: OutFolder) -> None:
    """Write a model's networks as TorchScript files, and its card."""
    model = thoraxai.PleuraModel(name, "cpu")
    for stage, archive in model.runtime.archives().items():
        with replacing(out / f"{stage}.pt") as scratch:
            scratch.write_bytes(archive)
    write_text(out / "card.json", json.dumps(asdict(model.card), indent=2) + "\n")
    typer.echo(f"Wrote {out}")


@app.command()
def pack(folder: Path, out: Annotated[Path, typer.Option(metavar="FILE")]) -> None:
    """Make a model file of your own TorchScript networks, laid out as `export` writes them."""
    from thoraxai.learning.model_file import Model, ModelCard, write_model
    from thoraxai.learning.runtime import tensors_from_archives

    try:
        card = ModelCard(**json.loads((folder / "card.json").read_bytes()))
    except (TypeError, ValueError) as error:
        raise RefusalError(f"card.json is not a model card: {error}") from error
    archives = {stage: (folder / f"{stage}.pt").read_bytes() for stage in STAGES}
    model = Model(card, tensors_from_archives(archives))
    thoraxai.PleuraModel(model, "cpu").warm_up()
    write_model(out, model)
    typer.echo(f"Wrote {out}")
