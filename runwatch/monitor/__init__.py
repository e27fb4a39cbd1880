"""The running monitor, without its web server. Start at `monitor`, then read `writer`."""
