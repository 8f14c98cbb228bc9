"""Data sets, losses, training loops and calibration."""
