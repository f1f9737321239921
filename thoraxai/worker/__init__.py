"""A long-lived process that does the slow work for Slicer, and the client that talks to it."""
