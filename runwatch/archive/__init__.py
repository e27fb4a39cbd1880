"""The Parquet archive, retention, backups and the disk forecast. Start at `maintenance.py`."""
