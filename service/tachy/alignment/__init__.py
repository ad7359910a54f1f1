"""Timing a transcript that is already known.

The recording is first recognised. Where the result agrees with the text, the path is pinned, which leaves
small lattices between the pins: so length costs no memory, and a mismatch harms only its own stretch.
"""
