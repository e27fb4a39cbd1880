"""A live monitor for long AI-agent eval runs. Start at `server`, which assembles the rest."""
