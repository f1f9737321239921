"""The texture features, computed for every image type and direction at once."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from thoraxai.imaging.volume import Array
from thoraxai.radiomics.counting import Cells, Counts

UNIFORM_COARSENESS = 1e6
"""PyRadiomics' stand-in for the infinite coarseness of a lesion with one grey level."""

SIZE_FEATURE_NAMES = {
    # What is measured: its name in GLDM, GLRLM and GLSZM.
    "small": ("SmallDependenceEmphasis", "ShortRunEmphasis", "SmallAreaEmphasis"),
    "large": ("LargeDependenceEmphasis", "LongRunEmphasis", "LargeAreaEmphasis"),
    "dark": ("LowGrayLevelEmphasis", "LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis"),
    "bright": ("HighGrayLevelEmphasis", "HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis"),
    **{
        f"{size} {tone}": tuple(f"{stem}{level}GrayLevelEmphasis" for stem in stems)
        for size, stems in (
            ("small", ("SmallDependence", "ShortRun", "SmallArea")),
            ("large", ("LargeDependence", "LongRun", "LargeArea")),
        )
        for tone, level in (("dark", "Low"), ("bright", "High"))
    },
    "level repeats": ("GrayLevelNonUniformity",) * 3,
    "level repeat share": (None, *("GrayLevelNonUniformityNormalized",) * 2),
    "size repeats": ("DependenceNonUniformity", "RunLengthNonUniformity", "SizeZoneNonUniformity"),
    "size repeat share": (
        "DependenceNonUniformityNormalized",
        "RunLengthNonUniformityNormalized",
        "SizeZoneNonUniformityNormalized",
    ),
    "level variance": ("GrayLevelVariance",) * 3,
    "size variance": ("DependenceVariance", "RunVariance", "ZoneVariance"),
    "entropy": ("DependenceEntropy", "RunEntropy", "ZoneEntropy"),
    "per voxel": (None, "RunPercentage", "ZonePercentage"),
}


class _Matrices:
    """The matrices of several images, each scaled to sum to 1."""

    def __init__(self, images: Sequence[Cells]) -> None:
        self.per_image = np.array([cells.matrix[-1] + 1 for cells in images])
        self.firsts = np.cumsum(self.per_image) - self.per_image
        matrix, self.level, self.column, number = map(np.concatenate, zip(*images, strict=True))
        self.matrix = matrix + np.repeat(self.firsts, [len(cells.matrix) for cells in images])
        self.starts = self.matrix.searchsorted(np.arange(self.per_image.sum()))
        self.totals = np.add.reduceat(number, self.starts)
        self.shares = number / self.totals[self.matrix]

    def mean(self, of: Array) -> Array:
        """Each matrix's mean of a quantity that is given for every cell."""
        return np.add.reduceat(self.shares * of, self.starts)

    def variance(self, of: Array) -> Array:
        return self.mean((of - self.mean(of)[self.matrix]) ** 2)

    def entropy(self) -> Array:
        return -self.mean(np.log2(self.shares))

    def marginal(self, of: Array) -> Array:
        """A row for each matrix, with the share of each value of a whole number."""
        width = of.max() + 1
        flat = np.bincount(self.matrix * width + of, self.shares, len(self.totals) * width)
        return flat.reshape(-1, width)

    def by_image(self, features: dict[str, Array]) -> dict[str, Array]:
        """Average over directions, with the names in order."""
        return {
            name: np.add.reduceat(features[name], self.firsts) / self.per_image
            for name in sorted(features)
        }


def texture_features(images: Sequence[Counts]) -> dict[str, dict[str, Array]]:
    """By class and by name, one value for each image."""
    tones = [_tone_features(counts) for counts in images]
    return {
        "glcm": _pair_features(images),
        "gldm": _size_features([counts.dependences for counts in images], 0),
        "glrlm": _size_features([counts.runs for counts in images], 1),
        "glszm": _size_features([counts.zones for counts in images], 2),
        "ngtdm": {name: np.array([tone[name] for tone in tones]) for name in tones[0]},
    }


def _pair_features(images: Sequence[Counts]) -> dict[str, Array]:
    pairs = _Matrices([counts.pairs for counts in images])
    highest = np.repeat([counts.levels[-1] for counts in images], pairs.per_image)[:, None]
    levels = pairs.marginal(pairs.level)
    sums = pairs.marginal(pairs.level + pairs.column)
    gaps = pairs.marginal(np.abs(pairs.level - pairs.column))
    level, gap = np.arange(levels.shape[1]), np.arange(gaps.shape[1])

    mean, mean_gap, contrast = levels @ level, gaps @ gap, gaps @ gap**2
    excess = np.arange(sums.shape[1]) - 2 * mean[:, None]
    spread = sums * excess**2
    tendency = spread.sum(axis=1)
    # The matrix is symmetric, so the sum and the difference of a pair give both moments.
    variance, covariance = (tendency + contrast) / 4, (tendency - contrast) / 4
    joint_entropy, level_entropy = pairs.entropy(), _entropy(levels)
    information = np.maximum(2 * level_entropy - joint_entropy, 0)
    return pairs.by_image(
        {
            "Autocorrelation": covariance + mean**2,
            "ClusterProminence": (spread * excess**2).sum(axis=1),
            "ClusterShade": (spread * excess).sum(axis=1),
            "ClusterTendency": tendency,
            "Contrast": contrast,
            "Correlation": _ratio(covariance, variance, otherwise=1),
            "DifferenceAverage": mean_gap,
            "DifferenceEntropy": _entropy(gaps),
            "DifferenceVariance": (gaps * (gap - mean_gap[:, None]) ** 2).sum(axis=1),
            "Id": gaps @ (1 / (1 + gap)),
            "Idm": gaps @ (1 / (1 + gap**2)),
            "Idmn": (gaps / (1 + (gap / highest) ** 2)).sum(axis=1),
            "Idn": (gaps / (1 + gap / highest)).sum(axis=1),
            "Imc1": _ratio(-information, level_entropy, otherwise=0),
            "Imc2": np.sqrt(-np.expm1(-2 * information)),
            "InverseVariance": gaps[:, 1:] @ (1 / gap[1:] ** 2),
            "JointAverage": mean,
            "JointEnergy": pairs.mean(pairs.shares),
            "JointEntropy": joint_entropy,
            "MaximumProbability": np.maximum.reduceat(pairs.shares, pairs.starts),
            "SumEntropy": _entropy(sums),
            "SumSquares": variance,
        }
    )


def _size_features(images: Sequence[Cells], naming: int) -> dict[str, Array]:
    """GLDM, GLRLM and GLSZM differ in what they count, and share their formulas."""
    matrices = _Matrices(images)
    level, size = matrices.level, matrices.column
    sizes = {"small": 1 / size**2, "large": size.astype(float) ** 2}
    tones = {"dark": 1 / level**2, "bright": level.astype(float) ** 2}
    mixed = {f"{one} {other}": sizes[one] * tones[other] for one in sizes for other in tones}
    level_repeats = (matrices.marginal(level) ** 2).sum(axis=1)
    # A zone may be as large as the lesion, so the sizes that occur are numbered.
    size_ranks = np.cumsum(np.bincount(size) > 0)[size]
    size_repeats = (matrices.marginal(size_ranks) ** 2).sum(axis=1)
    measured = {key: matrices.mean(weight) for key, weight in (sizes | tones | mixed).items()} | {
        "level repeats": level_repeats * matrices.totals,
        "level repeat share": level_repeats,
        "size repeats": size_repeats * matrices.totals,
        "size repeat share": size_repeats,
        "level variance": matrices.variance(level),
        "size variance": matrices.variance(size),
        "entropy": matrices.entropy(),
        "per voxel": 1 / matrices.mean(size),
    }
    return matrices.by_image(
        {
            name: measured[key]
            for key, names in SIZE_FEATURE_NAMES.items()
            if (name := names[naming])
        }
    )


def _tone_features(counts: Counts) -> dict[str, float]:
    voxel_count, level_count = counts.level_counts.sum(), len(counts.levels)
    shares, total = counts.level_counts / voxel_count, counts.tone_differences.sum()
    weighted = shares * counts.tone_differences
    gaps = np.abs(np.subtract.outer(counts.levels, counts.levels)).astype(float)
    masses = counts.levels * counts.level_counts
    imbalance = np.abs(np.subtract.outer(masses, masses)).sum() / voxel_count
    square_gaps = gaps**2 @ shares
    level_pairs = max(level_count * (level_count - 1), 1)
    return {
        "Busyness": weighted.sum() / imbalance if imbalance else 0.0,
        "Coarseness": 1 / weighted.sum() if total else UNIFORM_COARSENESS,
        "Complexity": 2 * (gaps / np.add.outer(shares, shares) @ weighted).sum() / voxel_count,
        "Contrast": shares @ square_gaps / level_pairs * total / voxel_count,
        "Strength": 2 * square_gaps.sum() / total if total else 0.0,
    }


def _entropy(shares: Array) -> Array:
    return np.asarray(-xlogy(shares, shares).sum(axis=1) / np.log(2))


def _ratio(numerator: Array, denominator: Array, otherwise: float) -> Array:
    result = np.full_like(numerator, otherwise)
    return np.asarray(np.divide(numerator, denominator, out=result, where=denominator > 0))
