"""`runwatch sensor`: network events from the kernel's connection table."""
