-- Of which runs and times can archived events be recognised?
SELECT id, run, epoch_us(since), epoch_us(until) FROM absent_parts WHERE keyed_after IS NOT NULL;
