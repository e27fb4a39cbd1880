"""One module for each log format. A format turns bytes into records, and knows no store."""
