"""Bounds on input. Each is above real use; docs/events.md lists the main ones."""

MEGABYTE = 1024 * 1024

RECORD_BYTES = 8 * MEGABYTE
REQUEST_BYTES = 64 * MEGABYTE
REQUEST_RECORDS = 500_000
# A JSON file that is one value, or one sample of an Inspect log. It is held in memory whole.
DOCUMENT_BYTES = 512 * MEGABYTE
SCAN_RESULTS = 1_000_000
ARCHIVE_BYTES = 32 * 1024 * MEGABYTE
# How many times over the members of an archive may inflate, beyond a first REQUEST_BYTES.
INFLATION = 1_000
NESTING = 64
# Once parsed, each key and value takes up to 100 bytes, however short it was as text.
DOCUMENT_VALUES = 16_000_000
TRACE_VALUES = 2_000_000
# The events, rejects and skips that one record may turn into.
RECORD_PARTS = 100_000
# Rejects that are kept of one request, poll or chunk of a file. The rest are only counted.
BATCH_REJECTS = 100_000
KAFKA_BATCH_BYTES = 32 * MEGABYTE
# The body of any request that carries no events.
FORM_BYTES = MEGABYTE

TEXT_CHARS = 32_768
PATH_CHARS = 4_096
NAME_CHARS = 256
LIST_ITEMS = 1_024
REQUESTS = 256
REJECT_BYTES = 65_536

TOO_LONG = f"the record is longer than the limit of {RECORD_BYTES // MEGABYTE} MB"
TOO_LARGE_A_DOCUMENT = f"larger than the limit of {DOCUMENT_BYTES // MEGABYTE} MB for one document"
BEYOND_MEMORY = "too large for the memory that runwatch has been given"
TOO_DEEP = f"the record is nested deeper than the limit of {NESTING}"
