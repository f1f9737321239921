"""What a site has chosen, kept beside its models so that every interface agrees."""

import json
import os
from pathlib import Path
from typing import Any

from thoraxai.errors import RefusalError
from thoraxai.files import write_text

SETTINGS_FILE = "settings.json"


def site_folder() -> Path:
    """The site's models, outside the installation so that they outlive an upgrade."""
    return Path(os.environ.get("THORAXAI_MODELS") or Path.home() / ".thoraxai" / "models")


def site_settings() -> dict[str, Any]:
    """Every choice that has been made."""
    path = site_folder() / SETTINGS_FILE
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise RefusalError(f"{path} is damaged. Delete it, and choose again.") from error


def set_site_setting(name: str, value: object) -> None:
    """Record a choice, or with None forget it."""
    settings = {
        key: one for key, one in (site_settings() | {name: value}).items() if one is not None
    }
    write_text(site_folder() / SETTINGS_FILE, json.dumps(settings, indent=2) + "\n")
