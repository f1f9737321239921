"""`thoraxai models`: list, read, install, export and pack models."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import thoraxai
from thoraxai.cli.options import OutFolder
from thoraxai.errors import RefusalError
from thoraxai.files import replacing, write_text
from thoraxai.learning.library import BUNDLED_FOLDER, SUFFIX, find_model, model_paths
from thoraxai.learning.site import site_folder

if TYPE_CHECKING:
    from thoraxai.learning.loaded import LoadedModel
    from thoraxai.learning.model_file import Model

MODEL_CLASSES = {
    "lesion": "LesionModel",
    "nodule": "NoduleModel",
    "pleura": "PleuraModel",
    "thymoma": "StageModel",
}
HEADLINES = {
    "dice": "Dice",
    "nodule_click_dice": "Dice on nodules",
    "inserted_mass_dice": "Dice on simulated masses",
    "combined_auc": "AUC",
    "diameter_auc": "AUC of diameter alone",
}
OTHER_TENSORS = "other.safetensors"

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
        for key, title in HEADLINES.items():
            if figures := card.metrics.get(key):
                interval = "{mean:.2f} (95% CI {low:.2f} to {high:.2f}, {patients} patients)"
                typer.echo(f"  {title} {interval.format(**figures)}")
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
    from safetensors.numpy import save

    from thoraxai.learning.model_file import read_model

    model = read_model(find_model(name))
    archives = _loaded(model).runtime.archives()
    files = {f"{network}.pt": archive for network, archive in archives.items()}
    if rest := {
        key: one for key, one in model.tensors.items() if key.split("/")[0] not in archives
    }:
        files[OTHER_TENSORS] = save(rest)
    for file_name, content in files.items():
        with replacing(out / file_name) as scratch:
            scratch.write_bytes(content)
    write_text(out / "card.json", json.dumps(asdict(model.card), indent=2) + "\n")
    typer.echo(f"Wrote {out}")


@app.command()
def pack(folder: Path, out: Annotated[Path, typer.Option(metavar="FILE")]) -> None:
    """Make a model file of your own TorchScript networks, laid out as `export` writes them."""
    from safetensors.numpy import load_file

    from thoraxai.learning.model_file import Model, ModelCard, write_model
    from thoraxai.learning.runtime import tensors_from_archives

    try:
        card = ModelCard(**json.loads((folder / "card.json").read_bytes()))
    except (TypeError, ValueError) as error:
        raise RefusalError(f"card.json is not a model card: {error}") from error
    archives = {path.stem: path.read_bytes() for path in sorted(folder.glob("*.pt"))}
    rest = load_file(folder / OTHER_TENSORS) if (folder / OTHER_TENSORS).exists() else {}
    model = Model(card, tensors_from_archives(archives) | rest)
    _loaded(model).warm_up()
    write_model(out, model)
    typer.echo(f"Wrote {out}")


def _loaded(model: "Model") -> "LoadedModel":
    if model.card.task not in MODEL_CLASSES:
        raise RefusalError(
            f"The card's task is '{model.card.task}'. Use one of: {', '.join(MODEL_CLASSES)}."
        )
    loaded: LoadedModel = getattr(thoraxai, MODEL_CLASSES[model.card.task])(model, "cpu")
    return loaded
