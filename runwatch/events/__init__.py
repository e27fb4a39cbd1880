"""The event types and their validation. Start at `model`, then `validation`."""
