"""Who computes which tile, and with which instructions."""
