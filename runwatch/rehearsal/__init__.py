"""Synthetic incidents and ordinary runs, played against a policy and scored."""
