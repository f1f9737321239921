"""Running the coarse network over a chest, and the fine network over what it finds."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from thoraxai.imaging.anatomy import AIR_HU
from thoraxai.imaging.volume import Array
from thoraxai.learning.devices import to_array, to_tensor
from thoraxai.pleura.settings import CascadeSettings

Network = Callable[[Tensor], Tensor]

WINDOW_OVERLAP = 0.3
COARSE_MASK_FROM = 0.5
FINE_REACH = (3, 11, 11)
"""How far around the coarse mask the fine network may draw. It sees too little to find fluid."""
FINE_MARGIN = (1, 16, 16)
FINE_SMOOTHING_SLICES = 0.7
FINE_PIXELS_AT_ONCE = 2**17


def coarse_probability(
    network: Network, hu: Array, settings: CascadeSettings, device: torch.device
) -> Array:
    """The probability of fluid in each voxel, blended from overlapping windows."""
    strides = np.array([1, settings.coarse_stride, settings.coarse_stride])
    window = settings.window // strides
    shape = np.maximum(-(-np.array(hu.shape) // strides), window)
    padded = _padded(hu, shape * strides, device)

    ramps = [torch.hann_window(size + 2, periodic=False)[1:-1] for size in window.tolist()]
    taper = torch.einsum("k,j,i->kji", *ramps).to(device)
    total, weight = torch.zeros((2, *shape.tolist()), device=device)
    starts = np.array(list(product(*map(_window_starts, shape, window))))
    # For a lone window torch takes a CPU path that is five times slower in single precision.
    at_once = 2 if device.type == "cpu" else 8
    for batch in np.array_split(starts, max(len(starts) // at_once, 1)):
        inputs = torch.stack([padded[_box(start * strides, window * strides)] for start in batch])
        for start, logits in zip(batch, network(inputs[:, None]), strict=True):
            total[_box(start, window)] += taper * logits[0].float().sigmoid()
            weight[_box(start, window)] += taper
    probability = functional.interpolate(
        (total / weight)[None], scale_factor=settings.coarse_stride, mode="bilinear"
    )
    return to_array(probability[0][_box((0, 0, 0), hu.shape)])


def fine_probability(
    network: Network, hu: Array, coarse: Array, settings: CascadeSettings, device: torch.device
) -> Array:
    """The probability of fluid near the coarse mask, slice by slice; zero elsewhere."""
    fine = np.zeros(hu.shape, np.float32)
    multiple = 2 ** (len(settings.fine_channels) - 1)
    for box in _crops(coarse):
        slices, rows, columns = box
        _, height, width = fine[box].shape
        own = np.arange(slices.start, slices.stop)
        neighbours = [np.clip(own + offset, 0, len(hu) - 1) for offset in (-1, 0, 1)]
        sources = [*(hu[indices, rows, columns] for indices in neighbours), coarse[box]]
        planes = to_tensor(np.stack(sources, axis=1), device)
        planes = functional.pad(planes, (0, -width % multiple, 0, -height % multiple), "replicate")
        at_once = max(FINE_PIXELS_AT_ONCE // planes[0, 0].numel(), 1)
        logits = torch.cat([network(part) for part in planes.split(at_once)])
        found = to_array(logits[:, 0, :height, :width].float().sigmoid())
        # Each slice was judged alone, and fluid does not come and go from one to the next.
        found = ndimage.gaussian_filter1d(found, FINE_SMOOTHING_SLICES, axis=0, radius=1)
        found *= ndimage.maximum_filter(coarse[box] > COARSE_MASK_FROM, FINE_REACH)
        np.maximum(fine[box], found, out=fine[box])
    return fine


def _crops(coarse: Array) -> list[tuple[slice, ...]]:
    """Boxes with a margin around the coarse network's finds; close finds share one."""
    cell = 4
    peaks = to_array(functional.max_pool2d(to_tensor(coarse), cell, ceil_mode=True))
    cells = peaks > COARSE_MASK_FROM
    reach = [
        2 * margin // step + 1 for margin, step in zip(FINE_MARGIN, (1, cell, cell), strict=True)
    ]
    regions, _ = ndimage.label(ndimage.maximum_filter(cells, reach))
    return [
        (k, slice(j.start * cell, j.stop * cell), slice(i.start * cell, i.stop * cell))
        for k, j, i in ndimage.find_objects(regions)
    ]


def _padded(hu: Array, shape: Array, device: torch.device) -> Tensor:
    """Air is added around the body, and the last slice repeated, as in the training patches."""
    extra_k, extra_j, extra_i = (int(extra) for extra in shape - hu.shape)
    in_plane = functional.pad(to_tensor(hu, device), (0, extra_i, 0, extra_j), value=AIR_HU)
    return torch.cat([in_plane, in_plane[-1:].expand(extra_k, -1, -1)])


def _window_starts(size: int, window: int) -> Array:
    count = math.ceil((size - window) / (window * (1 - WINDOW_OVERLAP))) + 1
    return np.linspace(0, size - window, count).round().astype(int)


def _box(start: tuple[int, ...] | Array, size: tuple[int, ...] | Array) -> tuple[slice, ...]:
    return tuple(
        slice(int(first), int(first + length)) for first, length in zip(start, size, strict=True)
    )
