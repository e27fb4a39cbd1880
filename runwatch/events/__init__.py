"""What an event is, and how a loosely written record becomes one."""
