"""PleuraAI beside an nnU-Net-shaped baseline, in one run: `python -m benchmarks.pleura_speed CT`.

The scan is resampled to 512 x 512 x 64, and to ten times as many slices.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import typer

from benchmarks.scans import with_slices
from thoraxai import PleuraModel, Volume, analyse_pleura, read_scan
from thoraxai.imaging.mask_files import write_label_image
from thoraxai.learning.devices import choose_device, fastest_dtype
from thoraxai.learning.metrics import score_outline

BASELINE_WINDOW = (40, 224, 224)
BASELINE_WINDOWS = 48
"""How many cover 512 x 512 x 64 at an overlap of a half."""


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median of several runs, after one to warm up."""
    seconds = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def baseline_seconds(dtype: torch.dtype) -> float:
    """MONAI's DynUNet as nnU-Net plans it, timed on a few windows and scaled to the scan."""
    from monai.networks.nets import DynUNet

    strides = [(1, 1, 1), (1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2), (2, 2, 2)]
    kernels = [(3, 3, 3)] * 6
    device = choose_device()
    network = DynUNet(3, 1, 2, kernels, strides, strides[1:], [32, 64, 128, 256, 320, 320])
    network = network.to(device, dtype).eval()
    window = torch.randn(1, 1, *BASELINE_WINDOW).to(device, dtype)
    with torch.inference_mode():
        return BASELINE_WINDOWS * median_seconds(lambda: network(window).sum().item(), 2)


def command_line(ct: Volume) -> tuple[float, float, float]:
    """Seconds for the whole command and for its analysis, and the peak of memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        write_label_image(Path(folder, "ct.nii.gz"), ct)
        # Through a small process, as a child's peak counts what its parent held at the fork.
        command = [sys.executable, "-m", "thoraxai", "pleura", "ct.nii.gz", "--out", "."]
        measuring = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        started = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", measuring, *command], cwd=folder)
        seconds = time.perf_counter() - started
        result = json.loads(Path(folder, "result.json").read_text())
    peak_gb = int(printed.split()[-1]) / (1e9 if sys.platform == "darwin" else 1e6)
    return seconds, result["seconds"]["analysis"], peak_gb


def main(ct: Path) -> None:
    """Print the timings."""
    scan = read_scan(ct).volume
    half, single = PleuraModel(), PleuraModel(half_precision=False)
    dtype = fastest_dtype(choose_device())
    print(f"{half.runtime.device_name}, {torch.get_num_threads()} threads, {dtype}")
    usual = with_slices(scan, 64)
    for precision, model in ((dtype, half), (torch.float32, single)):
        ours = median_seconds(lambda model=model: analyse_pleura(usual, model), 7)
        theirs = baseline_seconds(precision)
        print(f"{precision}: {ours:.2f} s; baseline {theirs:.0f} s; {theirs / ours:.0f} times")
    first, second = (
        analyse_pleura(usual, one).segmentation.to_label_image().voxels > 0
        for one in (half, single)
    )
    print(f"Dice between the precisions: {score_outline(first, second, usual.grid).dice:.4f}")
    for count in (64, 640):
        resized = with_slices(scan, count)
        warm = median_seconds(lambda resized=resized: analyse_pleura(resized, half), 3)
        whole, analysis, peak_gb = command_line(resized)
        print(
            f"{count} slices: API {warm:.2f} s; command {whole:.1f} s, of which analysis "
            f"{analysis:.2f} s; peak {peak_gb:.2f} GB"
        )
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        analyse_pleura(usual, half)
        print(f"GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.2f} GB")


if __name__ == "__main__":
    typer.run(main)
