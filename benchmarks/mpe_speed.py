"""The time that a full-size MPE network adds to a scan: `python -m benchmarks.mpe_speed`."""

import time

import numpy as np
import torch

from thoraxai import MpeModel, Volume, measure_pleura, with_mpe
from thoraxai.imaging.segments import Segment, Segmentation
from thoraxai.imaging.volume import Array
from thoraxai.learning.claims import Truth
from thoraxai.pleura.labels import RIGHT
from thoraxai.pleura.malignancy.network import MpeNetwork
from thoraxai.pleura.malignancy.phantom import mpe_phantom
from thoraxai.pleura.malignancy.settings import MpeSettings
from thoraxai.pleura.malignancy.training import as_model

REPEATS = 5


def finer(voxels: Array, times: tuple[int, int, int]) -> Array:
    """Each voxel repeated, which costs far less than generating a large phantom."""
    for axis, count in enumerate(times):
        voxels = voxels.repeat(count, axis)
    return voxels


def main() -> None:
    """Time `with_mpe`. The weights are random, which changes no cost; no number is shown."""
    settings = MpeSettings()
    model = MpeModel(
        as_model(
            MpeNetwork(settings),
            settings,
            name="timing",
            truth=Truth.PATHOLOGY,
            label_meaning="None.",
            licence="None",
            training_data=[],
            thickest_slice_mm=5,
        )
    )
    model.warm_up()
    phantom = mpe_phantom(spacing_mm=(5, 1.4, 1.4))
    print(f"{model.runtime.device_name}, {torch.get_num_threads()} threads")
    for times in ((1, 2, 2), (5, 2, 2)):
        matrix = phantom.ct.ijk_to_ras_mm / [*times[::-1], 1]
        ct = Volume(finer(phantom.ct.voxels, times), matrix)
        fluid = Segment.from_mask(RIGHT, finer(phantom.right_fluid | phantom.left_fluid, times))
        result, seconds = measure_pleura(ct, Segmentation(ct.grid, (fluid,))), []
        for _ in range(REPEATS):
            started = time.perf_counter(), time.process_time()
            with_mpe(ct, result, model=model)
            seconds.append(np.subtract((time.perf_counter(), time.process_time()), started))
        wall, processor = np.median(seconds, axis=0)
        print(f"{ct.grid.shape}: {wall:.2f} s, {processor:.2f} s of processor time")


if __name__ == "__main__":
    main()
