"""The pages: a snapshot of the data, then words and figures made from it."""
