"""The rules, and the alerts that they keep."""
