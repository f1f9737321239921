# The parameters with which PyRadiomics gives ThoraxAI's 1,454 features, from a lesion's 1 mm region.
setting:
  normalize: true
  normalizeScale: 100
  binWidth: 25
  minimumROIDimensions: 1
  additionalInfo: false
imageType:
  Original: {}
  LoG: {sigma: [1.0, 2.0]}
  Wavelet: {}
  Square: {}
  SquareRoot: {}
  Logarithm: {}
  Exponential: {}
  Gradient: {}
featureClass:
  shape:
  firstorder: [
    10Percentile, 90Percentile, Energy, Entropy, InterquartileRange, Kurtosis, Maximum,
    MeanAbsoluteDeviation, Mean, Median, Minimum, Range, RobustMeanAbsoluteDeviation,
    RootMeanSquared, Skewness, Uniformity, Variance]
  glcm: [
    Autocorrelation, ClusterProminence, ClusterShade, ClusterTendency, Contrast, Correlation,
    DifferenceAverage, DifferenceEntropy, DifferenceVariance, Id, Idm, Idmn, Idn, Imc1, Imc2,
    InverseVariance, JointAverage, JointEnergy, JointEntropy, MaximumProbability, SumEntropy,
    SumSquares]
  gldm:
  glrlm:
  glszm:
  ngtdm:
