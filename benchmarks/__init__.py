"""Races against other libraries, and checks of start-up, memory and formula overhead."""
