"""What stands on the simulator: tune, sweep, validate, calibrate, explain and cases."""
