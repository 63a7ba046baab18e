"""Several cameras: one 3D track under all their views. docs/views.md states the model."""
