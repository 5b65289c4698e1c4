"""Judges that give each output a number without a VLM: encoders, functions and trained heads."""
