"""Our features beside two other engines: `python -m benchmarks.radiomics_speed CT MASK`.

All compute the same 1,454 features on one thread, for the first label of the mask. The others are
handed the lesion's 1 mm region ready made, and write no file. Ours starts from the scan.
"""

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk  # noqa: N813
import typer
from flash_radiomics import RadiomicsFeatureExtractor as FlashExtractor
from radiomics.featureextractor import RadiomicsFeatureExtractor
from threadpoolctl import threadpool_limits

from thoraxai import extract_features, read_scan, read_segmentation
from thoraxai.radiomics.preprocessing import region_of

PARAMETERS = str(Path(__file__).parents[1] / "Testing" / "reference" / "pyradiomics.yaml")


def best_cpu_seconds(
    engines: Mapping[str, Callable[[], Mapping[str, float]]], repeats: int
) -> dict[str, float]:
    """The engines take turns, so that a busy spell of the machine falls on all of them."""
    best = dict.fromkeys(engines, np.inf)
    for _ in range(repeats):
        for name, work in engines.items():
            started = time.process_time()
            features = work()
            best[name] = min(best[name], time.process_time() - started)
            assert len(features) == 1454, name
    return best


def main(ct: Path, mask: Path, repeats: int = 5) -> None:
    """Print each engine's best time."""
    scan = read_scan(ct).volume
    segment = read_segmentation(mask, scan.grid).segments[0]
    region = region_of(scan, segment)
    images = [sitk.GetImageFromArray(array) for array in (region.hu, region.mask.astype(np.uint8))]
    logging.disable(logging.WARNING)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    flash = FlashExtractor(PARAMETERS, backend="cpu", num_threads=1)
    # Left to itself it would add features that the others lack.
    names = [name.split("_") for name in extract_features(scan, segment) if "original_" in name]
    flash.enableFeaturesByName(
        **{kind: [name for _, own, name in names if own == kind] for _, kind, _ in names}
    )
    engines = {
        "ThoraxAI": partial(extract_features, scan, segment),
        "PyRadiomics": partial(RadiomicsFeatureExtractor(PARAMETERS).execute, *images),
        "flash-radiomics": lambda: flash.extract_from_preprocessed(flash.preprocess_case(*images)),
    }
    with threadpool_limits(1):
        seconds = best_cpu_seconds(engines, repeats)
    print(f"{region.mask.sum():,} voxels of 1 mm; best of {repeats}")
    for name, taken in seconds.items():
        print(f"{name:16} {taken:7.3f} s {taken / seconds['ThoraxAI']:5.1f} x")


if __name__ == "__main__":
    typer.run(main)
