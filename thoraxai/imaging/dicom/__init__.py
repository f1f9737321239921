"""From DICOM files to a volume: files, their slices, stacks of slices, the choice, assembly."""
