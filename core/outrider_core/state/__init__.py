"""What a space knows, and how each event changes it."""
