"""Notifications, with one stage to a file. Start at `notifier`, which runs them in order."""
