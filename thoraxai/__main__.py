"""`python -m thoraxai`, for Pythons whose scripts are not on the PATH, such as Slicer's."""

from thoraxai.cli import main

main()
