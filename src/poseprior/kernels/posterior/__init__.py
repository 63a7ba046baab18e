"""The posterior over one true pose, under a mixture prior and a fallible detector.

A *hypothesis* is a component of the mixture, a breadth for it, and a pattern of swapped points.
"""
