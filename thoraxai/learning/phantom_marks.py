"""The marks of the phantoms on which a demonstration model may run."""

from thoraxai.imaging.volume import Volume
from thoraxai.imaging.watermark import Watermark

EFFUSION_MARK = Watermark("ThoraxAI effusion phantom")
NODULE_MARK = Watermark("ThoraxAI nodule phantom")
THYMOMA_MARK = Watermark("ThoraxAI phantom")


def is_any_phantom(ct: Volume) -> bool:
    """Whether a scan is one of ThoraxAI's marked phantoms, of whichever task."""
    return any(mark.is_on(ct.voxels) for mark in (EFFUSION_MARK, NODULE_MARK, THYMOMA_MARK))
