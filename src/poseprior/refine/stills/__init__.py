"""The default refiner for stills."""
