"""The hook for Inspect AI. Only Inspect imports it, through the entry point.

Names and ids here are those that the monitor gives to a finished log, so that importing the log
doubles nothing. docs/inspect.md lists them.
"""
