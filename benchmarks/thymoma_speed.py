"""The stage network beside MONAI's eager 3D DenseNet-121: `python -m benchmarks.thymoma_speed`.

Both see one 160 x 160 x 64 cube. Their weights are random, which does not change the time.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
import torch
from monai.networks.nets import DenseNet121

from thoraxai import StageModel, Volume, analyse_thymoma
from thoraxai.imaging.segments import Segmentation
from thoraxai.learning.claims import Truth
from thoraxai.learning.devices import choose_device, fastest_dtype, to_tensor
from thoraxai.learning.library import find_model
from thoraxai.learning.model_file import Model, read_model
from thoraxai.learning.runtime import tensors_from
from thoraxai.thymoma.alignment import Aligner
from thoraxai.thymoma.form import CONFIRMED
from thoraxai.thymoma.network import StageNetwork
from thoraxai.thymoma.phantom import thymoma_phantom
from thoraxai.thymoma.settings import (
    DEMONSTRATION_MODEL,
    DENSENET_121_BLOCKS,
    NETWORK,
    StageSettings,
)

ROUNDS = 5
SETTINGS = StageSettings(truth=Truth.PHANTOM)


def untrained(settings: StageSettings, *, half_precision: bool) -> StageModel:
    """A model of this shape."""
    card = replace(read_model(find_model(DEMONSTRATION_MODEL)).card, settings=asdict(settings))
    model = Model(card, tensors_from({NETWORK: StageNetwork(settings)}))
    return StageModel(model, half_precision=half_precision)


def report(runs: dict[str, Callable[[], object]]) -> None:
    """Medians after one round to warm up. They take turns, so other load weighs on all alike."""
    seconds: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _ in range(ROUNDS + 1):
        for name, run in runs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            run()
            seconds[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    for name, times in seconds.items():
        wall, cpu = map(statistics.median, zip(*times[1:], strict=True))
        print(f"{name:52}{wall:7.3f} s  ({cpu:.3f} s of CPU)")


def main() -> None:
    """Time the networks, and then the whole analysis."""
    device = choose_device()
    print(f"{device}, {torch.get_num_threads()} threads, half is {fastest_dtype(device)}")
    cube = np.random.default_rng(0).random((1, *SETTINGS.cube), np.float32)
    monai = DenseNet121(spatial_dims=3, in_channels=1, out_channels=2).to(device).eval()
    half, single = (untrained(SETTINGS, half_precision=half) for half in (True, False))
    deep = untrained(replace(SETTINGS, blocks=DENSENET_121_BLOCKS), half_precision=True)
    with torch.inference_mode():
        report(
            {
                "MONAI DenseNet-121, eager": lambda: monai(to_tensor(cube, device)[None]).cpu(),
                "Stage network": lambda: half.scores(cube),
                "Stage network, single precision": lambda: single.scores(cube),
                "Stage network with all of DenseNet-121's layers": lambda: deep.scores(cube),
            }
        )

    phantom = thymoma_phantom(spacing_mm=(1.0, 0.7, 0.7), field_mm=140)
    ct, outline, plain = phantom.ct, phantom.outline, phantom.unenhanced
    kept = Aligner(ct, plain)
    longer = Volume(
        np.pad(ct.voxels, [(0, 600 - 140), (0, 312), (0, 312)], "edge"), ct.ijk_to_ras_mm
    )
    in_longer = Segmentation(longer.grid, outline.segments)
    report(
        {
            "Measuring, 200 x 200 x 140": lambda: analyse_thymoma(ct, outline),
            "Measuring, 512 x 512 x 600": lambda: analyse_thymoma(longer, in_longer),
            "With an unenhanced scan": lambda: analyse_thymoma(ct, outline, unenhanced=plain),
            "With its alignment kept": lambda: analyse_thymoma(ct, outline, unenhanced=kept),
            "With the network": lambda: analyse_thymoma(ct, outline, form=CONFIRMED, model=half),
        }
    )


if __name__ == "__main__":
    main()
