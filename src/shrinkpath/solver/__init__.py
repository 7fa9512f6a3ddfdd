"""The path driver, its working sets and Newton steps, and the certificate."""
