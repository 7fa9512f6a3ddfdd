"""Fitting a method on many training sets: cross-validation and stability selection."""
