"""What the ThoraxAI modules share inside Slicer."""
