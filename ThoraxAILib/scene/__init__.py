"""Nodes to and from the engine, and the state of a reading. MRML only, no Qt."""
