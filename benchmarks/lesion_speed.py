"""A click to a nodule's numbers, and a box to a mass's outline, beside stock tools.

Run `python -m benchmarks.lesion_speed LIDC-IDRI-0001.nii.gz LIDC-IDRI-0001_nodules.nii.gz`.
The stock networks have random weights, which does not change their time.
"""

import logging
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import SimpleITK as sitk  # noqa: N813
import torch
import typer
from monai.networks.nets import DenseNet121, DynUNet
from radiomics.featureextractor import RadiomicsFeatureExtractor

import thoraxai
from benchmarks.scans import with_slices
from thoraxai import Prompt
from thoraxai.imaging.neighbourhood import millimetre_patch, segment_share
from thoraxai.imaging.segments import Segment
from thoraxai.imaging.volume import Volume
from thoraxai.learning.devices import to_tensor
from thoraxai.lesion.evaluation import LESION
from thoraxai.nodule.phantom import Ball, with_nodules
from thoraxai.thymoma.phantom import thymoma_phantom


def median_seconds(work: Callable[[], object], runs: int = 7) -> float:
    """After one run to warm up."""
    times = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def stock_tools(ct: Volume, nodule: Segment) -> dict[str, Callable[[], object]]:
    """One pass each of an nnU-Net-shaped U-Net, DenseNet-121 and PyRadiomics, on a 64 mm cube."""
    patch = millimetre_patch(ct, Prompt.around(nodule, ct.grid).center_ras_mm, 64).crop(
        (slice(0, 64),) * 3
    )
    cube = to_tensor(patch.voxels.copy())[None, None]
    unet = DynUNet(
        3, 1, 2, [3] * 5, [1, 2, 2, 2, 2], [2] * 4, filters=[32, 64, 128, 256, 320]
    ).eval()
    densenet = DenseNet121(3, 1, 2).eval()
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    extractor = RadiomicsFeatureExtractor(normalize=True, normalizeScale=100, preCrop=True)
    extractor.enableImageTypes(
        Wavelet={}, LoG={"sigma": [1, 2, 3]}, Square={}, SquareRoot={}, Logarithm={}, Exponential={}
    )
    image = sitk.GetImageFromArray(patch.voxels)
    mask = sitk.GetImageFromArray((segment_share(nodule, ct.grid, patch.grid) >= 0.5).astype("u1"))
    return {
        "outline": torch.inference_mode()(lambda: unet(cube)),
        "network": torch.inference_mode()(lambda: densenet(cube)),
        "radiomics": lambda: extractor.execute(image, mask),
    }


def main(scan: Path, mask: Path, single_precision: bool = False) -> None:
    """Time the scan's own nodule and an added small one, on 100 and on 400 slices."""
    original = thoraxai.read_scan(scan).volume
    (truth,) = thoraxai.read_segmentation(mask, original.grid).segments
    large = Prompt.click(Prompt.around(truth, original.grid).center_ras_mm)
    small = Ball(
        (large.center_ras_mm[0] - 15, large.center_ras_mm[1] + 50, large.center_ras_mm[2]), 7
    )
    outliner, model = (
        kind(device="cpu", half_precision=not single_precision)
        for kind in (thoraxai.LesionModel, thoraxai.NoduleModel)
    )
    for slices in (100, 400):
        ct = with_nodules(with_slices(original, slices), [small])[0]
        for name, click in (("small", Prompt.click(small.center_ras_mm)), ("large", large)):
            (nodule,) = thoraxai.analyse_nodules(ct, [click], outliner, model).nodules
            outline = median_seconds(partial(thoraxai.outline_lesion, ct, click, outliner, LESION))
            whole = median_seconds(partial(thoraxai.analyse_nodules, ct, [click], outliner, model))
            stock = {
                key: median_seconds(one, 3) for key, one in stock_tools(ct, nodule.segment).items()
            }
            print(
                f"{slices} slices, {name} ({nodule.measurements.mean_diameter_mm:.0f} mm): outline "
                f"{outline:.3f} s against {stock['outline']:.3f}; all {whole:.3f} s against "
                f"{sum(stock.values()):.3f}"
            )
    for diameter_mm in (40, 90):
        mass = thymoma_phantom(diameter_mm=diameter_mm, spacing_mm=(1.0, 0.7, 0.7))
        seconds = median_seconds(
            partial(thoraxai.outline_lesion, mass.ct, mass.box, outliner, LESION)
        )
        print(f"Box to a mass of {diameter_mm} mm, on {mass.ct.grid.shape}: {seconds:.3f} s")


if __name__ == "__main__":
    typer.run(main)
