"""One runner for each library.

A Python runner's `prepare(problem, **settings)` returns the call to time, and a function that turns
that call's result into a Solution. Only the call is timed.
"""
