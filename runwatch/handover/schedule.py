"""Write and send a handover at each shift time."""

from runwatch.monitor.monitor import Monitor


class Schedule:
    def __init__(self, monitor: Monitor, *, synthetic: bool = False) -> None:
        self.monitor = monitor

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass
