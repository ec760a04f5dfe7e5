"""What stands on the simulator: explain, trace, compare, export, validate and calibrate."""
