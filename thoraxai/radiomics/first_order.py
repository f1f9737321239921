"""Statistics of the values in a lesion, regardless of where they lie."""

import numpy as np

from thoraxai.imaging.volume import Array

QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


def first_order_features(values: Array, level_counts: Array) -> dict[str, float]:
    """Seventeen features, from the values and from how many fall in each occupied bin."""
    ordered, count = np.sort(values), len(values)
    below, fraction = np.divmod(QUANTILES * (count - 1), 1)
    lower = ordered[below.astype(int)]
    upper = ordered[np.minimum(below.astype(int) + 1, count - 1)]
    p10, p25, median, p75, p90 = lower + (upper - lower) * fraction
    # Two unequal values leave nothing between the percentiles.
    middle = ordered[ordered.searchsorted(p10) : ordered.searchsorted(p90, "right")]
    spread = ordered[-1] - ordered[0]
    mean = ordered.mean() if spread else ordered[0]
    centred = ordered - mean
    squares = centred * centred
    variance, energy = squares.mean(), ordered @ ordered
    shares = level_counts / count
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": energy,
        "Entropy": -shares @ np.log2(shares),
        "InterquartileRange": p75 - p25,
        "Kurtosis": squares @ squares / count / variance**2 if variance else 0.0,
        "Maximum": ordered[-1],
        "MeanAbsoluteDeviation": np.abs(centred).mean(),
        "Mean": mean,
        "Median": median,
        "Minimum": ordered[0],
        "Range": spread,
        "RobustMeanAbsoluteDeviation": np.abs(middle - middle.mean()).mean() if len(middle) else 0,
        "RootMeanSquared": np.sqrt(energy / count),
        "Skewness": squares @ centred / count / variance**1.5 if variance else 0.0,
        "Uniformity": shares @ shares,
        "Variance": variance,
    }
