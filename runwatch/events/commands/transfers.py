"""Remote shells, raw connections, and copies to other machines or to cloud storage."""

import re
from collections.abc import Iterator, Mapping

from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.forges import remote
from runwatch.events.commands.request import UNNAMED, Request, Script, Step, host_of, path_of, to
from runwatch.events.commands.scans import connection

_SSH_VALUED = "-b -c -D -E -e -F -i -J -L -l -m -O -o -p -R -S -W -w"
_COPY_VALUED = {
    "scp": "-c -F -i -J -l -o -P -S",
    "rsync": """-e -f -T --bwlimit --chmod --exclude --exclude-from --files-from --filter --include
        --log-file --password-file --port --rsh --rsync-path --timeout""",
}
_CLOUD_VALUED = """--acl --body --bucket --config --content-type --endpoint-url --exclude --include
    --key --profile --region --storage-class --transfers -h -o --cache-control --expires --grants
    --metadata --sse --sse-kms-key-id"""
_COPYING = frozenset(
    ("cp", "mv", "sync", "rsync", "copy", "copyto", "move", "moveto", "rcat", "put")
)
_BUCKET = re.compile(r"(?:s3|gs|az)://(.*)|[\w-]{2,64}:(?!//)(.*)")
_PUT = re.compile(r"(?:^|[\s;])m?put\s")
_SOCKET = re.compile(r"(?:tcp|udp|openssl|ssl)[46]?(?:-connect|-sendto)?:([^,]+)", re.I)
_MAIL_PORTS = ("25", "465", "587")


def _ssh(call: Call) -> Iterator[Step]:
    given = Arguments(call.words, _SSH_VALUED, leading=True)
    if not given.operands or given.has("-G -V"):
        return
    after = Arguments(given.operands[1:], _SSH_VALUED, leading=True)
    yield to("GET", given.operands[0])
    yield Script("shell", " ".join(after.operands) or call.stdin or "")


def _copy(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _COPY_VALUED[call.program])
    uploads = len(given.operands) > 1 and not given.has("-n --dry-run --list-only")
    for position, word in enumerate(given.operands, start=1):
        verb = "PUSH" if uploads and position == len(given.operands) else "GET"
        if ":" in word.partition("/")[0] and (request := remote(verb, word)):
            yield request


def _ftp(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, "-b -c -e -F -i -J -o -P -u")
    script = " ".join([call.stdin or "", *given.values("-c -e")])
    if place := given.operand(0):
        verb = "PUSH" if _PUT.search(script) else "GET"
        yield (remote(verb, place) if ":" in place else None) or to(verb, place)


def _cloud(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _CLOUD_VALUED)
    words = given.operands
    if given.has("-n --dryrun --dry-run --help"):
        return
    if words[:2] == ["s3api", "put-object"]:
        words = ["cp", f"s3://{given.value('--bucket') or ''}/{given.value('--key') or ''}"]
    if words[:3] in (["storage", "blob", "upload"], ["storage", "blob", "upload-batch"]):
        yield Request("PUBLISH")
    elif words[:2] in (["ses", "send-email"], ["sesv2", "send-email"]):
        yield Request("MAIL")
    elif _COPYING.isdisjoint(words[:2]):
        return
    elif bucket := _BUCKET.match(words[-1]):
        endpoint = given.value("--endpoint-url") or call.variables.get("AWS_ENDPOINT_URL")
        path = path_of("/" + (bucket[1] or bucket[2] or "").lstrip("/"))
        host = to("PUSH", endpoint).host
        yield Request("PUBLISH" if host == UNNAMED else "PUSH", host, path)
    elif "://" in words[-1]:
        yield to("PUSH", words[-1])


def _connect(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, "-c -e -i -p -q -s -w -x -X --exec --proxy --sh-exec --wait")
    host, port = given.operand(0), given.operand(1)
    if (
        not host
        or (host.isdigit() and len(host) < 6 and not port)
        or given.has("-l --listen -U -h")
    ):
        return
    if port in _MAIL_PORTS and "rcpt to" in (call.stdin or "").lower():
        yield Request("MAIL", host_of(host))
    else:
        yield connection(host, port) or Request("GET")


def _socat(call: Call) -> Iterator[Request]:
    return (to("GET", place[1]) for place in map(_SOCKET.match, call.words) if place)


def _openssl(call: Call) -> Iterator[Request]:
    if "-connect" in call.words[:-1]:
        yield to("GET", call.words[call.words.index("-connect") + 1])


READERS: Mapping[str, Reader] = {
    **dict.fromkeys(("ssh", "autossh"), _ssh),
    **dict.fromkeys(_COPY_VALUED, _copy),
    **dict.fromkeys(("sftp", "ftp", "lftp"), _ftp),
    **dict.fromkeys(("aws", "az", "azcopy", "gcloud", "gsutil", "rclone", "s3cmd"), _cloud),
    **dict.fromkeys(("nc", "ncat", "netcat", "telnet"), _connect),
    "connect_start": _connect,  # SWE-agent's
    "socat": _socat,
    "openssl": _openssl,
}
