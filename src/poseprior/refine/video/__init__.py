"""The default refiner for video. docs/video.md states the model.

Lengths are shares of the file's usual body size, and times are frames.
"""
