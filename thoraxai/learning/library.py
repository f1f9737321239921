"""Where models are kept: those that ship with ThoraxAI, and a site's own."""

import os
from pathlib import Path

from thoraxai.errors import RefusalError

BUNDLED_FOLDER = Path(__file__).parents[1] / "models"
SUFFIX = ".safetensors"


def site_folder() -> Path:
    """The site's models, outside the installation so that they outlive an upgrade."""
    return Path(os.environ.get("THORAXAI_MODELS") or Path.home() / ".thoraxai" / "models")


def model_paths() -> list[Path]:
    """Every installed model, the bundled ones first."""
    folders = (BUNDLED_FOLDER, site_folder())
    return [path for folder in folders for path in sorted(folder.glob(f"[!.]*{SUFFIX}"))]


def find_model(name_or_path: str | Path) -> Path:
    """The file of an installed model given by name, or else the given file."""
    installed = {path.stem: path for path in reversed(model_paths())}
    path = installed.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise RefusalError(
            f"'{name_or_path}' is neither a model file nor an installed model "
            f"({', '.join(sorted(installed))})."
        )
    return path
