"""PyRadiomics itself, as the reference for our features."""

import importlib.util
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

PARAMETERS = Path(__file__).with_suffix(".yaml")

needs_pyradiomics = pytest.mark.skipif(
    not (importlib.util.find_spec("radiomics") or os.environ.get("THORAXAI_REQUIRE_PYRADIOMICS")),
    reason="PyRadiomics is not installed: it builds on Python 3.11 with a C compiler",
)


@cache
def extractor():
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    return RadiomicsFeatureExtractor(str(PARAMETERS))


def reference_features(hu, mask, spacing_mm=(1, 1, 1)):
    images = [sitk.GetImageFromArray(array) for array in (hu, mask.astype(np.uint8))]
    for image in images:
        image.SetSpacing(spacing_mm[::-1])
    return {name: float(value) for name, value in extractor().execute(*images).items()}


def assert_agrees(found, expected):
    """To a relative 1e-6, or to rounding where the true value is 0."""
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-12)
