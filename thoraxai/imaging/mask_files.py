"""Reading and writing masks: plain label images, and Slicer's named segmentations."""

import colorsys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import ndimage

from thoraxai.errors import RefusalError
from thoraxai.files import replacing
from thoraxai.imaging import itk_files, nifti, seg_nrrd
from thoraxai.imaging.image_files import ImageFile, format_of, refusing_damage
from thoraxai.imaging.resampling import covering_box, reorient
from thoraxai.imaging.seg_nrrd import StoredLabel
from thoraxai.imaging.segments import EMPTY_BOX, Label, Segment, Segmentation
from thoraxai.imaging.volume import (
    SAME_POSITION_VOXELS,
    Array,
    Box,
    Grid,
    Volume,
    bounding_box,
)

LABEL_IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")
MAX_LABELS = 200
FEW_LABELS = 16
GOLDEN_TURN = 0.381966
"""A step around the colour wheel that keeps any run of hues apart."""

USE_LABELS = "Give a label image, with 0 for background and a whole number for each region."


def write_label_image(path: Path | str, volume: Volume) -> None:
    """Write a .nii.gz, .nii, .nrrd or .mha file on exactly the volume's grid."""
    path = Path(path)
    if not path.name.lower().endswith(LABEL_IMAGE_SUFFIXES):
        raise RefusalError(f"End a label image's name with {' or '.join(LABEL_IMAGE_SUFFIXES)}.")
    if volume.voxels.dtype == bool:
        volume = volume.with_voxels(volume.voxels.view(np.uint8))
    with _writing(path) as scratch:
        if format_of(path) == "NIfTI":
            nifti.write(scratch, volume)
        else:
            itk_files.write(scratch, volume.voxels, volume.grid, {})


def write_segmentation(path: Path | str, segmentation: Segmentation) -> None:
    """Write a .seg.nrrd with each segment's name, colour, terminology and label value."""
    path = Path(path)
    if path.suffix.lower() != ".nrrd":
        raise RefusalError("End a segmentation's name with .seg.nrrd.")
    voxels, fields = seg_nrrd.encode(segmentation)
    with _writing(path) as scratch:
        itk_files.write(scratch, voxels, segmentation.grid, fields)


def read_segmentation(path: Path | str, onto: Grid) -> Segmentation:
    """Read a .seg.nrrd, or a label image whose segments are then named "Label N".

    Args:
        path: The file.
        onto: The scan's grid. A mask on the same lattice, in any axis order or extent, is copied
            exactly; any other is resampled by nearest neighbour.

    Raises:
        RefusalError: If the file is not a mask, or labels voxels outside the scan.
    """
    path = Path(path)
    if not path.exists():
        raise RefusalError("The mask does not exist. Check its path.")
    try:
        return _read_segmentation(path, onto)
    except RefusalError as error:
        raise RefusalError(f"The mask cannot be used. {error}") from error


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        with replacing(path) as scratch:
            yield scratch
    except (OSError, RuntimeError) as error:
        raise RefusalError(
            "The mask could not be saved. Check that the folder is writable and has free space."
        ) from error


def _read_segmentation(path: Path, onto: Grid) -> Segmentation:
    if format_of(path) is None or path.is_dir():
        raise RefusalError("Give a .seg.nrrd, NIfTI, NRRD or MetaImage file.")
    image = ImageFile.open(path)
    header = image.header
    named = seg_nrrd.is_segmentation(header.fields)
    if header.layers > 1 and not named:
        raise RefusalError(f"It has {header.layers} values for each voxel. {USE_LABELS}")
    layers = [
        _labelled_part(Volume(values, header.grid.ijk_to_ras_mm))
        for values in np.moveaxis(image.read_layers(), -1, 0)
    ]
    with refusing_damage("Its list of segments"):
        stored = seg_nrrd.decode_labels(header.fields) if named else _numbered_labels(layers[0])
    placed = [_place(layer, onto) for layer in layers]
    segments = []
    for entry in stored:
        # Slicer saves a single layer if every segment is empty.
        box, values = placed[entry.layer] if entry.layer < len(placed) else _place(None, onto)
        segments.append(Segment.from_mask(entry.label, values == entry.stored_value, within=box))
    return Segmentation(onto, tuple(segments))


def _labelled_part(layer: Volume) -> Volume | None:
    """The box around a layer's labels as whole numbers, or None if it has none."""
    box = bounding_box(layer.voxels)
    if box is None:
        return None
    part = layer.crop(box)
    if part.voxels.min() < -0.5:
        raise RefusalError(f"It has negative values, as a CT has. {USE_LABELS}")
    if part.voxels.dtype.kind != "f":
        return part
    whole = np.rint(part.voxels)
    if not (np.isfinite(whole).all() and np.abs(part.voxels - whole).max() < 1e-3):
        raise RefusalError(f"It has fractions or NaN, as a probability map may. {USE_LABELS}")
    return part.with_voxels(whole.astype(np.min_scalar_type(int(whole.max()))))


def _numbered_labels(part: Volume | None) -> list[StoredLabel]:
    if part is None:
        return []
    values = np.unique(part.voxels[part.voxels != 0]).tolist()
    if len(values) > MAX_LABELS or (len(values) > FEW_LABELS and _is_shaded(part.voxels)):
        raise RefusalError(
            f"It has {len(values)} grey levels, as a scan or a probability map has. {USE_LABELS}"
        )
    labels = []
    for value in values:
        shade = colorsys.hsv_to_rgb((value - 1) * GOLDEN_TURN % 1, 0.65, 0.9)
        red, green, blue = (round(channel * 255) for channel in shade)
        labels.append(StoredLabel(Label(value, f"Label {value}", (red, green, blue)), 0, value))
    return labels


def _is_shaded(values: Array) -> bool:
    """Whether most labelled neighbours differ, where regions would mostly agree."""
    first, second = values[..., :-1], values[..., 1:]
    labelled = (first != 0) & (second != 0)
    return bool(np.count_nonzero(labelled & (first != second)) > np.count_nonzero(labelled) / 2)


def _place(part: Volume | None, onto: Grid) -> tuple[Box, Array]:
    """The box of `onto` that a layer's labels reach, and their values there."""
    if part is None:
        return EMPTY_BOX, np.zeros((0, 0, 0), np.uint8)
    part = reorient(part, like=onto)
    grid = part.grid
    _check_inside(part, onto)
    starts = np.rint(onto.to_kji(grid.to_ras_mm([0, 0, 0]))).astype(int).tolist()
    box = tuple(slice(start, start + size) for start, size in zip(starts, grid.shape, strict=True))
    # One voxel wider, so that a single slice of another thickness does not pass as a match.
    wider = tuple(slice(0, max(size, 2)) for size in grid.shape)
    if onto.crop(box).crop(wider).matches(grid.crop(wider)):
        return box, part.voxels

    box = covering_box(onto, grid)
    target = onto.crop(box)
    strides = target.steps_ras_mm @ np.linalg.inv(grid.steps_ras_mm)
    # Nudged so that header noise cannot decide between two equally near voxels.
    offset = grid.to_kji(target.to_ras_mm([0, 0, 0])) + 1e-3
    return box, ndimage.affine_transform(
        part.voxels, strides.T, offset, target.shape, order=0, mode="grid-constant"
    )


def _check_inside(part: Volume, onto: Grid) -> None:
    """Refuse labelled voxels that do not so much as reach into the scan."""
    grid = part.grid
    voxel_width = np.abs(grid.steps_ras_mm @ np.linalg.inv(onto.steps_ras_mm)).sum(axis=0)
    reach = (onto.shape + voxel_width) / 2 - SAME_POSITION_VOXELS
    middle = (np.array(onto.shape) - 1) / 2

    def count_outside(ras_mm: Array) -> int:
        return int((np.abs(onto.to_kji(ras_mm) - middle) > reach).any(axis=1).sum())

    if not count_outside(grid.corners_ras_mm):
        return
    outside = sum(
        count_outside(grid.to_ras_mm(np.insert(np.argwhere(plane), 0, index, axis=1)))
        for index, plane in enumerate(part.voxels)
    )
    if outside:
        raise RefusalError(
            f"{outside:,} of its {np.count_nonzero(part.voxels):,} labelled voxels lie outside "
            "the scan. Check that it was drawn on this scan."
        )
