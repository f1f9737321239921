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


class Watermark:
    """The mark of one family of phantoms. Those of another name do not carry it."""

    def __init__(self, name: str) -> None:
        bits = np.unpackbits(np.frombuffer(hashlib.shake_256(name.encode()).digest(256), np.uint8))
        self._allowed_hu = (LOWEST_HU + 2 * np.arange(len(bits)) + bits).astype(np.int16)

    def marked(self, hu: Array) -> Array:
        """Whole HU that carry the mark. None moves by more than 1.5."""
        pairs = ((hu - (LOWEST_HU - 0.5)) * 0.5).astype(np.int16)
        return np.asarray(self._allowed_hu.take(pairs, mode="clip"))

    def is_on(self, hu: Array) -> bool:
        """Whether all these voxels come from such a phantom."""
        # One slice rules out a patient's scan, which is then never sorted whole.
        if not np.isin(hu[len(hu) // 2 :][:1], self._allowed_hu).all():
            return False
        values = np.unique(hu)
        return len(values) >= FEWEST_VALUES and bool(np.isin(values, self._allowed_hu).all())
