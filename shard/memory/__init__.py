"""What a scope remembers, and the rules by which that changes."""
