"""Pleural effusion: the cascade, its training data and its measurements."""
