"""Compiled loops over plain arrays. Nothing else in the package imports Numba."""
