"""Unwrap the envelopes that shippers, container runtimes and syslog put around a record."""

import re
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from runwatch.consumers.formats import Context, Fields
from runwatch.consumers.formats.support.mapping import find
from runwatch.events import times

_CONTENT = ("log_processed", "json", "message", "log", "MESSAGE", "event.original")
_TIMES = ("time", "__REALTIME_TIMESTAMP", "timestamp", "@timestamp", "date")
_HOSTS = ("kubernetes.pod_name", "host.name", "hostname", "_HOSTNAME", "host")
_FILES = ("log.file.path", "file", "filename", "path", "container_id", "container_name")
_OFFSETS = ("log.offset", "offset")
_PROGRAMS = ("appname", "ident", "SYSLOG_IDENTIFIER", "process.name")
# Docker cuts a longer line into pieces of this size, and ends only the last with a newline.
_DOCKER_PIECE = 16_384

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_TAG = r"(?P<program>[\w./()-]{1,48})(?:\[\d+\])?: "
_PREFIXES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<time>{_ISO}) (?P<channel>stdout|stderr) (?P<piece>[FP])(?::\S*)?(?: |$)",  # CRI
        rf"<\d+>1 (?P<time>{_ISO}) (?P<host>\S+) (?P<program>\S+) \S+ \S+ (?:-|(?:\[[^\]]*+\])++) ",
        rf"(?:<\d+>)?(?P<time>{_ISO}) (?:(?P<host>[\w.-]{{1,253}}) )?{_TAG}",
        rf"(?:<\d+>)?(?P<classic>(?:{'|'.join(_MONTHS)}) [ \d]?\d \d\d:\d\d:\d\d(?:\.\d{{1,6}})?) "
        rf"(?:(?P<host>[\w.-]{{1,253}}) )?(?:{_TAG})?",
        rf"\[?(?P<time>{_ISO})\]? (?!\")",  # kubectl or docker logs with timestamps, dmesg
        r"(?P<program>dnsmasq(?:-\w+)?)(?:\[\d+\])?: ",  # its own standard error
        r"(?P<host>[\w.-]{1,128}) +\| ",  # docker compose logs
        r"\[(?P<host>pod/[\w./-]{1,320})\] ",  # kubectl logs --prefix
        rf"(?P<time>{_ISO})\t[\w.-]{{1,256}}\t(?=\{{)",  # Fluentd's files
    )
]
_IN_TSV = re.compile(r"(?:#\w+|[\d.]+)#011")
# Fluent Bit's file output: tag: [time, {record}]
_TAGGED = re.compile(r"(?:[\w.-]{1,256}: )?\[(?P<time>\d{10}(?:\.\d+)?), ?(?=\{)")


class Layer(NamedTuple):
    content: str | Fields | list[Any]
    stamp: int | None = None
    host: str = ""
    file: str = ""
    program: str = ""
    is_piece: bool = False  # the line goes on in the next record of its channel
    channel: str = ""
    offset: int | None = None  # in the file


def unwrap(value: str | Fields, context: Context) -> Layer | None:
    return _open_line(value, context) if isinstance(value, str) else _open_object(value)


def _open_object(record: Fields) -> Layer | None:
    if type(record.get("logEvents")) is list:  # a CloudWatch subscription's batch
        return Layer(record["logEvents"], file=_text(record, ("logStream",)))
    for key in _CONTENT:
        content = find(record, key)
        if key == "MESSAGE" and type(content) is list:  # journald's way with unprintable bytes
            content = bytes(content).decode(errors="replace")
        # Filebeat's `log` is an object that describes the file.
        if type(content) is str or (type(content) is dict and not _is_metadata(key, content)):
            break
    else:
        return None
    is_piece = (
        key == "log"
        and "stream" in record
        and type(content) is str
        and not content.endswith("\n")
        and len(content.encode(errors="replace")) >= _DOCKER_PIECE
    ) or record.get("logtag", record.get("_p")) == "P"
    host, file, program = (_text(record, keys) for keys in (_HOSTS, _FILES, _PROGRAMS))
    stamp = next(filter(None, (_stamp(record.get(key)) for key in _TIMES)), None)
    offset = next((each for key in _OFFSETS if type(each := find(record, key)) is int), None)
    channel = _text(record, ("stream",))[:6]
    return Layer(content, stamp, host, file, program, is_piece, channel, offset)


def _open_line(line: str, context: Context) -> Layer | None:
    if line.endswith("}]") and (tagged := _TAGGED.match(line)):
        return Layer(line[tagged.end() : -1], _stamp(tagged["time"]))
    found = next(filter(None, (prefix.match(line) for prefix in _PREFIXES)), None)
    if found is None:
        return None
    parts = found.groupdict()
    if classic := parts.get("classic"):
        stamp = _with_year(
            classic, context.settings.year, context.stamp or context.at, context.zone
        )
    else:
        stamp = _stamp(parts.get("time"), context.zone)
    host, program = parts.get("host") or "", parts.get("program") or ""
    content = line[found.end() :]
    # rsyslog spells out tabs.
    content = content.replace("#011", "\t") if program and _IN_TSV.match(content) else content
    is_piece, channel = parts.get("piece") == "P", parts.get("channel") or ""
    return Layer(content, stamp, host, "", program, is_piece, channel)


def _is_metadata(key: str, content: Fields) -> bool:
    return key == "log" and not content.keys().isdisjoint(("file", "offset", "level", "syslog"))


def _text(record: Fields, keys: tuple[str, ...]) -> str:
    values = (find(record, key) for key in keys)
    return next(
        (value[-200:] for value in values if type(value) is str and value.isprintable()), ""
    )


def _stamp(value: Any, zone: tzinfo | None = None) -> int | None:
    try:
        return times.parse_time(value, zone) if value else None
    except (ValueError, OverflowError):
        return None


def _with_year(text: str, year: int | None, written: int, zone: tzinfo) -> int | None:
    """The latest year that does not put the line more than two days after it was written."""
    month, day, clock = text.split()
    latest = times.to_datetime(written).year + 1
    for candidate in [year] if year else range(latest, latest - 9, -1):
        try:
            date = f"{candidate}-{_MONTHS.index(month) + 1:02}-{int(day):02}"
            moment = times.to_micros(datetime.fromisoformat(f"{date}T{clock}").replace(tzinfo=zone))
        except ValueError:
            continue
        if year or moment <= written + 2 * times.DAY:
            return moment
    return None
