"""Bounds on input. Each is above real use; docs/events.md lists them for users."""

MEGABYTE = 1024 * 1024

RECORD_BYTES = 8 * MEGABYTE
REQUEST_BYTES = 64 * MEGABYTE
REQUEST_RECORDS = 500_000
# A JSON file that is one value, or one sample of an Inspect log. It is held in memory whole.
DOCUMENT_BYTES = 512 * MEGABYTE
NESTING = 64

TEXT_CHARS = 32_768
PATH_CHARS = 4_096
NAME_CHARS = 256
LIST_ITEMS = 1_024
REQUESTS = 256
REJECT_BYTES = 65_536

TOO_LONG = f"the record is longer than the limit of {RECORD_BYTES // MEGABYTE} MB"
TOO_LARGE_A_DOCUMENT = f"larger than the limit of {DOCUMENT_BYTES // MEGABYTE} MB for one document"
TOO_DEEP = f"the record is nested deeper than the limit of {NESTING}"
