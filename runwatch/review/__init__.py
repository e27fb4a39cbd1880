"""A language model that scores what agents do, if [monitor] is set. Start at `reviewer`."""
