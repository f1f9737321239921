"""Telling the product's own phantoms from every other scan.

Of each two neighbouring HU values a phantom uses only one, chosen by a hash. The mark is in the
values alone, so it outlasts any file format, axis order, crop or transform, but not resampling.
"""

import hashlib

import numpy as np

from thoraxai.imaging.volume import Array

LOWEST_HU = -1024
FEWEST_VALUES = 40
"""Another scan passes with a chance of one in two to this power."""

_BITS = np.unpackbits(np.frombuffer(hashlib.shake_256(b"ThoraxAI phantom").digest(256), np.uint8))
_ALLOWED_HU = (LOWEST_HU + 2 * np.arange(len(_BITS)) + _BITS).astype(np.int16)


def marked(hu: Array) -> Array:
    """Whole HU that carry the mark. None moves by more than 1.5."""
    pairs = ((hu - (LOWEST_HU - 0.5)) * 0.5).astype(np.int16)
    return np.asarray(_ALLOWED_HU.take(pairs, mode="clip"))


def is_marked(hu: Array) -> bool:
    """Whether all these voxels come from a phantom."""
    values = np.unique(hu)
    return len(values) >= FEWEST_VALUES and bool(np.isin(values, _ALLOWED_HU).all())
