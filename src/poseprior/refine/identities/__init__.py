"""Which animal each pose shows. docs/identities.md states the model.

``motion`` follows the animals from frame to frame, ``crossings`` decides by their proportions what
motion could not, ``links`` names the tracks, and ``changes`` enters the result in a refinement.
"""
