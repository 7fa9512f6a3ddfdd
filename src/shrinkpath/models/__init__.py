"""What users construct. Each class checks its options and names a Method."""
