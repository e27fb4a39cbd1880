"""The running monitor: its writer, its sources and its policy, with no web server in sight."""
