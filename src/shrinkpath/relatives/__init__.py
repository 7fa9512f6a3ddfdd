"""The lasso's relatives, each a thin layer on the engine."""
