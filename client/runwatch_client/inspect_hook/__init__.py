"""The hook for Inspect AI, which only Inspect imports. Start at `hook.py`.

Names and ids here are those that the monitor gives to a finished log, so that importing the log
stores nothing twice.
"""
