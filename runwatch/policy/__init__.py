"""The policy file, and what it says about a place."""
