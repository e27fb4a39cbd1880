"""Carry stop requests to the harness, and watch for their confirmation."""

from runwatch.monitor.monitor import Monitor


class Courier:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass
