"""Fitting along a grid, and choosing among the fits by resampling."""
