"""Running a user's own parameter file through PyRadiomics, where that is installed."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813

from thoraxai.errors import RefusalError
from thoraxai.imaging.image_header import LPS_TO_RAS
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Grid, Volume


class PyRadiomics:
    """PyRadiomics with a parameter file, which alone decides the preprocessing.

    Attributes:
        version: The engine's name and version.
        settings: The file's settings, with PyRadiomics' defaults filled in.
    """

    def __init__(self, parameters: Path) -> None:
        if not parameters.is_file():
            raise RefusalError("The parameter file does not exist. Check its path.")
        try:
            package = import_module("radiomics")
            extractors = import_module("radiomics.featureextractor")
        except ImportError as error:
            raise RefusalError(
                "A parameter file needs PyRadiomics, which is not installed. Install it, or leave "
                "out --parameters for the built-in features."
            ) from error
        # It would print the fault that the refusal states.
        logging.getLogger("pykwalify").setLevel(logging.CRITICAL)
        try:
            self._extractor = extractors.RadiomicsFeatureExtractor(str(parameters))
        except Exception as error:  # Its YAML reader and its validator have no common base.
            raise RefusalError(f"PyRadiomics rejects the parameter file: {_line(error)}") from error
        self.version = f"PyRadiomics {package.__version__}"
        self.settings: dict[str, Any] = {
            "setting": self._extractor.settings,
            "imageType": self._extractor.enabledImagetypes,
            "featureClass": self._extractor.enabledFeatures,
        }

    def extract_features(self, ct: Volume, segment: Segment) -> dict[str, float]:
        """The features that the file asks for, from the scan on its own grid."""
        mask = segment.to_mask(ct.grid).view(np.uint8)
        try:
            found = self._extractor.execute(
                _itk_image(ct.voxels, ct.grid), _itk_image(mask, ct.grid), label=1
            )
        except (RuntimeError, ValueError) as error:
            raise RefusalError(
                f"PyRadiomics cannot measure '{segment.label.name}': {_line(error)}"
            ) from error
        return {
            name: float(value)
            for name, value in found.items()
            if not name.startswith("diagnostics_")
        }


def _itk_image(voxels: Array, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    directions_lps = grid.steps_ras_mm / grid.spacing_mm[:, None] * LPS_TO_RAS
    image.SetDirection(directions_lps[::-1].T.ravel().tolist())
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetOrigin((grid.to_ras_mm([0, 0, 0]) * LPS_TO_RAS).tolist())
    return image


def _line(error: Exception) -> str:
    return " ".join(str(getattr(error, "msg", None) or error).split())
