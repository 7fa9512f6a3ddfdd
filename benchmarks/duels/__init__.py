"""Races for the methods that glmnet lacks.

Each module has two lists. Its `DUELS` are rows of the suite `methods`. Its `DRAWS` are functions that turn a random
generator into a duel for the sweep, small enough that each peer takes a few seconds at most.
"""
