"""Tables, pages and plots, drawn from plain frames."""
