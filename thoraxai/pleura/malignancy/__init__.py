"""The probability that an effusion is malignant (MPE): from a CT score, or from a network."""
