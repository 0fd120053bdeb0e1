"""Evaluation in four steps: `plan`, `decode`, `score` and `report`."""
