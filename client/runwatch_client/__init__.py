"""Reports an eval's runs, agents and tool calls to runwatch, without ever holding the eval up."""

from runwatch_client.api import Action, Agent, Client, Run
from runwatch_client.backlog import Counts
from runwatch_client.settings import Settings
from runwatch_client.stops import Stop, Watch

__all__ = ["Action", "Agent", "Client", "Counts", "Run", "Settings", "Stop", "Watch"]
