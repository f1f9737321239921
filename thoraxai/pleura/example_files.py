"""Training examples as files, made once and mapped from disk, so that memory stays bounded."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from thoraxai.files import replacing
from thoraxai.imaging.volume import Array
from thoraxai.learning.trainer import tracked
from thoraxai.pleura.examples import Chest, Source

ONE = 1000
"""Examples are stored as 16-bit integers, in which a probability of one is this."""


@dataclass(frozen=True, eq=False)
class Example:
    """A file with the layers HU, fluid and (for the fine network) coarse probability.

    Attributes:
        path: The file.
        number: Which it is among the `variants` of its chest and source.
        variants: How many those are.
        weight: How often it is drawn.
        focus_kji: Voxels around which patches are worth cutting.
    """

    path: Path
    number: int
    variants: int
    weight: float
    focus_kji: Array

    @property
    def layers(self) -> Array:
        """(layer, K, J, I), mapped."""
        return np.asarray(np.load(self.path, mmap_mode="r"))


def make_examples(
    chests: Sequence[Chest], shares: Mapping[Source, float], variants: int, folder: Path
) -> list[Example]:
    """Each chest as it is and in `variants` for each other source, weighted by `shares`.

    Without transplants only one chest is held at a time, so `chests` may load them on demand.
    """
    wet = sum(bool(chest.fluid.any()) for chest in chests)
    donors = [one for one in chests if one.fluid.any()] if Source.TRANSPLANTED in shares else []
    grafts = [graft for donor in donors for graft in donor.grafts()]
    donated = digest([donor.digest for donor in donors])
    examples = []
    for chest in tracked(chests, "examples"):
        for source, share in shares.items():
            if source is Source.TRANSPLANTED and not grafts:
                continue
            count = 1 if source is Source.REAL else variants
            weight = share / len(chests)
            if source is Source.REAL and 0 < wet < len(chests):
                # Real effusions are the few and the precious ones.
                weight = share * (0.75 / wet if chest.fluid.any() else 0.25 / (len(chests) - wet))
            for number in range(count):
                name = digest(
                    chest.digest, source, number, source is Source.TRANSPLANTED and donated
                )
                path = folder / f"{name}.npy"
                if not path.exists():
                    hu, fluid = chest.variant(source, grafts, np.random.default_rng(int(name, 16)))
                    _store(path, hu, fluid * ONE)
                examples.append(Example(path, number, count, weight / count, _focus(path, chest)))
    return examples


def _focus(example_path: Path, chest: Chest) -> Array:
    """The fluid, and what could be mistaken for it. It is found once, for every fold."""
    path = example_path.with_suffix(".focus.npy")
    if not path.exists():
        hu, fluid = np.load(example_path, mmap_mode="r")
        painted = (np.abs(hu - chest.ct.voxels) > 30) & (np.abs(hu - 30) < 80) & chest.body
        mistakable = (painted | chest.watery) & (fluid == 0)
        _store(path, np.concatenate([_spread(fluid), _spread(mistakable)[::2]]))
    return np.asarray(np.load(path)[0])


def with_coarse_mask(example: Example, outline: Callable[[Array], Array], folder: Path) -> Example:
    """A copy in `folder` for the fine network, with the coarse probability that `outline` gives."""
    path = folder / example.path.name
    if not path.exists():
        hu, fluid = example.layers
        _store(path, hu, fluid, outline(hu.astype(np.float32)) * ONE)
    _, fluid, coarse = np.load(path, mmap_mode="r")
    # The fine network works mostly on edges and on mistakes.
    unsure = (coarse > 0.2 * ONE) & (coarse < 0.8 * ONE)
    wrong = (fluid > 0) != (coarse > ONE / 2)
    focus = np.concatenate([_spread(unsure | wrong), _spread(fluid)[::6]])
    weight = example.weight * example.variants * min(len(focus) / 500 + 0.05, 1)
    return replace(example, path=path, weight=weight, focus_kji=focus)


def _spread(mask: Array) -> Array:
    """Up to about a thousand voxels from all over a mask."""
    indices = np.flatnonzero(mask)
    return np.transpose(np.unravel_index(indices[:: len(indices) // 1000 + 1], mask.shape))


def _store(path: Path, *layers: Array) -> None:
    with replacing(path) as scratch:
        np.save(scratch, np.round(layers).astype(np.int16))


def digest(*parts: object) -> str:
    """A short name that differs whenever the parts do."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
