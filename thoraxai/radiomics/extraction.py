"""The 1,454 features of one lesion: 14 of its shape, and 90 for each of 16 image types."""

from collections.abc import Iterable
from typing import Any

from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Array, Mask, Volume
from thoraxai.radiomics.counting import count_texture
from thoraxai.radiomics.filters import IMAGE_TYPES, LOG_SIGMAS_MM, filtered_values
from thoraxai.radiomics.first_order import first_order_features
from thoraxai.radiomics.lattice import Lattice
from thoraxai.radiomics.preprocessing import MARGIN_MM, Z_SCALE, Region, region_of
from thoraxai.radiomics.shape import shape_features
from thoraxai.radiomics.texture import texture_features

BIN_WIDTH = 25
"""A quarter of the neighbourhood's standard deviation."""

SETTINGS: dict[str, Any] = {
    "spacing_mm": 1,
    "interpolation": "linear",
    "margin_mm": MARGIN_MM,
    "z_scale": Z_SCALE,
    "bin_width": BIN_WIDTH,
    "log_sigmas_mm": list(LOG_SIGMAS_MM),
    "wavelet": "coif1",
}
"""All that the values depend on, as it is recorded in tables and model cards."""


def extract_features(ct: Volume, segment: Segment) -> dict[str, float]:
    """Finite values in a fixed order, named as in PyRadiomics: `wavelet-LLH_glcm_Contrast`.

    Raises:
        RefusalError: If the segment is empty.
    """
    return region_features(region_of(ct, segment))


def region_features(region: Region) -> dict[str, float]:
    """The features of a lesion that is at 1 mm already."""
    mask = region.mask[region.box]
    features = {f"original_shape_{name}": value for name, value in shape_features(mask).items()}
    images = filtered_values(region.z_scored(), region.box, mask)
    for image_type, row in zip(IMAGE_TYPES, image_features(images, mask, BIN_WIDTH), strict=True):
        features |= {f"{image_type}_{name}": value for name, value in row.items()}
    return features


def image_features(images: Iterable[Array], mask: Mask, bin_width: float) -> list[dict[str, float]]:
    """The 90 features of each image, which is given as its values under `mask`."""
    lattice = Lattice(mask)
    rows, counts = [], []
    for values in images:
        counts.append(count_texture(values, lattice, bin_width))
        statistics = first_order_features(values, counts[-1].level_counts)
        rows.append({f"firstorder_{name}": float(value) for name, value in statistics.items()})
    for feature_class, features in texture_features(counts).items():
        for name, column in features.items():
            for row, value in zip(rows, column.tolist(), strict=True):
                row[f"{feature_class}_{name}"] = value
    return rows
