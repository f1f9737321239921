"""Radiomic features under the names of PyRadiomics, and the classifier that reads them."""
