"""Score the bundled model on labelled scans: `python -m benchmarks.pleura_accuracy FOLDER...`."""

from pathlib import Path

import typer

from thoraxai import PleuraModel
from thoraxai.pleura.dataset import read_dataset
from thoraxai.pleura.evaluation import score_scan, table_lines


def main(folders: list[Path]) -> None:
    """Print a row for each scan. They count only for scans that it was not trained on."""
    model = PleuraModel()
    print("\n".join(table_lines(score_scan(scan, model) for scan in read_dataset(folders))))


if __name__ == "__main__":
    typer.run(main)
