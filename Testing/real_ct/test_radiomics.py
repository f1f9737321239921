"""The features on the IBSI digital phantom, and beside PyRadiomics on real lesions."""

import csv

import numpy as np
import pytest
from reference.lesions import segment_of
from reference.pyradiomics import assert_agrees, needs_pyradiomics, reference_features

from thoraxai import Volume, extract_features, read_scan, read_segmentation
from thoraxai.radiomics.extraction import image_features
from thoraxai.radiomics.preprocessing import region_of
from thoraxai.radiomics.shape import shape_features

# For each family of IBSI tags: our class, and `tag=name` for each feature.
IBSI_TAGS = {
    "morph_{}": """shape volume=MeshVolume vol_approx=VoxelVolume area_mesh=SurfaceArea
        av=SurfaceVolumeRatio sphericity=Sphericity diam=Maximum3DDiameter
        pca_maj_axis=MajorAxisLength pca_min_axis=MinorAxisLength pca_least_axis=LeastAxisLength
        pca_elongation=Elongation pca_flatness=Flatness""",
    "stat_{}": """firstorder mean=Mean var=Variance skew=Skewness kurt=Kurtosis median=Median
        min=Minimum p10=10Percentile p90=90Percentile max=Maximum iqr=InterquartileRange range=Range
        mad=MeanAbsoluteDeviation rmad=RobustMeanAbsoluteDeviation energy=Energy
        rms=RootMeanSquared""",
    "ih_{}": "firstorder entropy=Entropy uniformity=Uniformity",
    "cm_{}_3D_avg": """glcm joint_max=MaximumProbability joint_avg=JointAverage joint_var=SumSquares
        joint_entr=JointEntropy diff_avg=DifferenceAverage diff_var=DifferenceVariance
        diff_entr=DifferenceEntropy sum_entr=SumEntropy energy=JointEnergy contrast=Contrast
        inv_diff=Id inv_diff_norm=Idn inv_diff_mom=Idm inv_diff_mom_norm=Idmn
        inv_var=InverseVariance corr=Correlation auto_corr=Autocorrelation
        clust_tend=ClusterTendency clust_shade=ClusterShade clust_prom=ClusterProminence
        info_corr1=Imc1 info_corr2=Imc2""",
    "rlm_{}_3D_avg": """glrlm sre=ShortRunEmphasis lre=LongRunEmphasis lgre=LowGrayLevelRunEmphasis
        hgre=HighGrayLevelRunEmphasis srlge=ShortRunLowGrayLevelEmphasis
        srhge=ShortRunHighGrayLevelEmphasis lrlge=LongRunLowGrayLevelEmphasis
        lrhge=LongRunHighGrayLevelEmphasis glnu=GrayLevelNonUniformity
        glnu_norm=GrayLevelNonUniformityNormalized rlnu=RunLengthNonUniformity
        rlnu_norm=RunLengthNonUniformityNormalized r_perc=RunPercentage gl_var=GrayLevelVariance
        rl_var=RunVariance rl_entr=RunEntropy""",
    "szm_{}_3D": """glszm sze=SmallAreaEmphasis lze=LargeAreaEmphasis lgze=LowGrayLevelZoneEmphasis
        hgze=HighGrayLevelZoneEmphasis szlge=SmallAreaLowGrayLevelEmphasis
        szhge=SmallAreaHighGrayLevelEmphasis lzlge=LargeAreaLowGrayLevelEmphasis
        lzhge=LargeAreaHighGrayLevelEmphasis glnu=GrayLevelNonUniformity
        glnu_norm=GrayLevelNonUniformityNormalized zsnu=SizeZoneNonUniformity
        zsnu_norm=SizeZoneNonUniformityNormalized z_perc=ZonePercentage gl_var=GrayLevelVariance
        zs_var=ZoneVariance zs_entr=ZoneEntropy""",
    "ngl_{}_3D": """gldm lde=SmallDependenceEmphasis hde=LargeDependenceEmphasis
        lgce=LowGrayLevelEmphasis hgce=HighGrayLevelEmphasis
        ldlge=SmallDependenceLowGrayLevelEmphasis ldhge=SmallDependenceHighGrayLevelEmphasis
        hdlge=LargeDependenceLowGrayLevelEmphasis hdhge=LargeDependenceHighGrayLevelEmphasis
        glnu=GrayLevelNonUniformity dcnu=DependenceNonUniformity
        dcnu_norm=DependenceNonUniformityNormalized gl_var=GrayLevelVariance
        dc_var=DependenceVariance dc_entr=DependenceEntropy""",
    "ngt_{}_3D": """ngtdm coarseness=Coarseness contrast=Contrast busyness=Busyness
        complexity=Complexity strength=Strength""",
}


def test_the_ibsi_digital_phantom(data_folder):
    folder = data_folder / "ibsi"
    phantom = read_scan(folder / "digital_phantom.nii.gz").volume
    (segment,) = read_segmentation(folder / "digital_phantom_mask.nii.gz", phantom.grid).segments
    values = phantom.voxels[segment.box][segment.mask].astype(float)
    (found,) = image_features([values], segment.mask, bin_width=1)
    shape = shape_features(segment.mask, phantom.grid.spacing_mm)
    found |= {f"shape_{name}": value for name, value in shape.items()}
    # IBSI gives the excess kurtosis, and divides the axes' covariance by n - 1.
    found["firstorder_Kurtosis"] -= 3
    for axis in ("Major", "Minor", "Least"):
        found[f"shape_{axis}AxisLength"] *= np.sqrt(len(values) / (len(values) - 1))

    text = (folder / "reference_values_digital_phantom.csv").read_text("utf-8-sig")
    references = {row["tag"]: row for row in csv.DictReader(text.splitlines())}
    for family, listing in IBSI_TAGS.items():
        feature_class, *pairs = listing.split()
        for tag, name in (pair.split("=") for pair in pairs):
            reference = references[family.format(tag)]
            three_figures = float(f"{found.pop(f'{feature_class}_{name}'):.3g}")
            expected, tolerance = float(reference["reference value"]), float(reference["tolerance"])
            assert three_figures == pytest.approx(expected, abs=tolerance), reference["tag"]
    assert set(found) == {f"shape_Maximum2DDiameter{plane}" for plane in ("Column", "Row", "Slice")}


def assert_agrees_with_pyradiomics(ct, segment):
    region = region_of(ct, segment)
    assert_agrees(extract_features(ct, segment), reference_features(region.hu, region.mask))


@needs_pyradiomics
def test_lidc_nodules_agree_with_pyradiomics(data_folder):
    for path in sorted((data_folder / "nodules" / "cases").glob("*.npz"))[::100]:
        with np.load(path) as case:
            ct = Volume(case["image"], np.diag([-1.0, -1, 1, 1]))
            assert_agrees_with_pyradiomics(ct, segment_of(case["mask"]))


@needs_pyradiomics
def test_a_large_tumour_on_thick_slices_agrees_with_pyradiomics(data_folder):
    ct = read_scan(data_folder / "chest" / "LUNG1-001.nii.gz").volume
    outline = read_segmentation(data_folder / "chest" / "LUNG1-001_tumour.nii.gz", ct.grid)
    assert_agrees_with_pyradiomics(ct, outline.segments[0])
