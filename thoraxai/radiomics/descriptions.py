"""What each feature measures, in words for a radiologist. A higher value means more of it."""

from thoraxai.radiomics.texture import SIZE_FEATURE_NAMES

SHAPE = {
    "Elongation": "Width relative to length",
    "Flatness": "Thickness relative to length",
    "LeastAxisLength": "Thickness, along the shortest axis (mm)",
    "MajorAxisLength": "Length, along the longest axis (mm)",
    "Maximum2DDiameterColumn": "Longest coronal diameter (mm)",
    "Maximum2DDiameterRow": "Longest sagittal diameter (mm)",
    "Maximum2DDiameterSlice": "Longest axial diameter (mm)",
    "Maximum3DDiameter": "Longest diameter in any direction (mm)",
    "MeshVolume": "Volume within the surface (mm³)",
    "MinorAxisLength": "Width, along the middle axis (mm)",
    "Sphericity": "Roundness and smoothness of the outline",
    "SurfaceArea": "Surface area (mm²)",
    "SurfaceVolumeRatio": "Surface for its volume, high if small or irregular (1/mm)",
    "VoxelVolume": "Volume (mm³)",
}
FIRST_ORDER = {
    "10Percentile": "Brightness of the darkest tenth",
    "90Percentile": "Brightness of the brightest tenth",
    "Energy": "Size and difference from the surroundings together",
    "Entropy": "Variety of grey levels",
    "InterquartileRange": "Spread of the middle half of the grey levels",
    "Kurtosis": "Weight of unusually bright or dark spots",
    "Maximum": "Brightest point",
    "MeanAbsoluteDeviation": "Typical departure from the mean brightness",
    "Mean": "Mean brightness",
    "Median": "Median brightness",
    "Minimum": "Darkest point",
    "Range": "Span from the darkest point to the brightest",
    "RobustMeanAbsoluteDeviation": "Spread of brightness, leaving out the extremes",
    "RootMeanSquared": "Typical strength of the signal",
    "Skewness": "Excess of bright outliers over dark ones",
    "Uniformity": "Dominance of a few grey levels",
    "Variance": "Spread of brightness",
}
PAIRS = {
    "Autocorrelation": "Extent of bright voxels beside bright ones",
    "ClusterProminence": "Presence of patches far brighter or darker than the rest",
    "ClusterShade": "Excess of bright patches over dark ones",
    "ClusterTendency": "Grouping into brighter and darker patches",
    "Contrast": "Contrast between neighbouring voxels",
    "Correlation": "How gradually brightness changes",
    "DifferenceAverage": "Mean step between neighbouring voxels",
    "DifferenceEntropy": "Variety of steps between neighbouring voxels",
    "DifferenceVariance": "Spread of steps between neighbouring voxels",
    "Id": "Local smoothness",
    "Idm": "Local smoothness, discounting large steps",
    "Idmn": "Absence of steps that are large for the lesion's range",
    "Idn": "Local smoothness for the lesion's range",
    "Imc1": "Independence of neighbouring voxels",
    "Imc2": "How well a voxel predicts its neighbours",
    "InverseVariance": "Share of small steps between neighbouring voxels",
    "JointAverage": "Mean brightness above the darkest point",
    "JointEnergy": "Repetition of a few local patterns",
    "JointEntropy": "Variety of local patterns",
    "MaximumProbability": "Share of the commonest local pattern",
    "SumEntropy": "Variety of local brightness",
    "SumSquares": "Spread of brightness among neighbouring voxels",
}
TONES = {
    "Busyness": "Rapid change from voxel to voxel",
    "Coarseness": "Coarseness of the texture, higher too in small lesions",
    "Complexity": "Amount of sharp, varied detail",
    "Contrast": "Contrast of voxels with their surroundings",
    "Strength": "Distinctness of large, slowly changing areas",
}
SIZES = {
    "small": "Share of small {}",
    "large": "Weight of large {}",
    "dark": "Share of dark {}",
    "bright": "Weight of bright {}",
    "small dark": "Share of small dark {}",
    "small bright": "Weight of small bright {}",
    "large dark": "Weight of large dark {}",
    "large bright": "Weight of large bright {}",
    "level repeats": "Number of {} with the same brightness, rising with size",
    "level repeat share": "Sameness of brightness among {}",
    "size repeats": "Number of {} with the same extent, rising with size",
    "size repeat share": "Sameness of extent among {}",
    "level variance": "Spread of brightness among {}",
    "size variance": "Spread of extent among {}",
    "entropy": "Variety of {}",
    "per voxel": "Break-up into many {}",
}
UNITS = {"gldm": "even spots", "glrlm": "even streaks", "glszm": "even zones"}
CLASSES = {"shape": SHAPE, "firstorder": FIRST_ORDER, "glcm": PAIRS, "ngtdm": TONES} | {
    feature_class: {
        names[naming]: SIZES[key].format(unit) for key, names in SIZE_FEATURE_NAMES.items()
    }
    for naming, (feature_class, unit) in enumerate(UNITS.items())
}
IMAGES = {
    "original": "",
    "log-sigma-1-0-mm-3D": ", on a map of fine blobs and edges",
    "log-sigma-2-0-mm-3D": ", on a map of coarser blobs and edges",
    "wavelet-LLL": ", on the smoothed image",
    "wavelet-HLL": ", in fine left-right detail",
    "wavelet-LHL": ", in fine front-back detail",
    "wavelet-LLH": ", in fine head-foot detail",
    "wavelet-HHL": ", in fine diagonal detail of the axial plane",
    "wavelet-HLH": ", in fine diagonal detail of the coronal plane",
    "wavelet-LHH": ", in fine diagonal detail of the sagittal plane",
    "wavelet-HHH": ", in the finest grain",
    "square": ", with extreme densities stressed",
    "squareroot": ", with extreme densities damped",
    "logarithm": ", with extreme densities strongly damped",
    "exponential": ", with the densest parts stressed",
    "gradient": ", on a map of edge sharpness",
}


def describe(name: str) -> str:
    """A feature in plain words. A clinical column is described by its own name."""
    try:
        image_type, feature_class, feature = name.split("_")
        return CLASSES[feature_class][feature] + IMAGES[image_type]
    except (KeyError, ValueError):
        return name[:1].upper() + name[1:].replace("_", " ")
