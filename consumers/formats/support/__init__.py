"""What the formats share. Start at `detection`, which finds the format of each record."""
