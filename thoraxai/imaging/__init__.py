"""Volumes with their geometry: reading, writing, resampling and measuring."""
