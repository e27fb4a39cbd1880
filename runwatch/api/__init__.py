"""The HTTP side of the monitor: who may come in, and the routes."""
