"""What users hand in, checked and turned into samples; and solved points, in the data's own units."""
