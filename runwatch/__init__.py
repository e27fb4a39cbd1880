"""A live monitor for long AI-agent eval runs."""
