"""What the methods share: their interface, the standardised objective, and the rules for ending a path."""
