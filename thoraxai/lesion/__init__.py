"""Outlining one lesion from a click or a box, for NoduleFGP and ThymomaStage."""
