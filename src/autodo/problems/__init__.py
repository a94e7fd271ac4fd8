"""What users bring, checked and read."""
