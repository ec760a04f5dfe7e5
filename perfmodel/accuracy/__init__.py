"""Holding the model against measurements: validation, calibration and the fit."""
