"""Further observations of the points: other detectors, and the footage."""
