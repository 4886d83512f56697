"""Accuracy, speed and scaling of the detectors, beside unwedge and a step cap."""
