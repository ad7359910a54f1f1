"""Live audio: results while it is still being spoken."""
