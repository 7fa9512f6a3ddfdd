"""What users hand in, checked and turned into a design, an outcome and a penalty."""
