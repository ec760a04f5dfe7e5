"""Sweeps: their rows, running them on many cores or machines, and resuming them."""
