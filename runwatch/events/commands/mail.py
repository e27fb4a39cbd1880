"""Programs that send mail."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import Request, host_of, to

_VALUED = "-a -A -b -c -C -f -F -o -r -s -S -u --attach --from --host --port --subject"
_RECIPIENTS = re.compile(r"^(?:to|cc|bcc):(.*)", re.I | re.M)
_DOMAIN = re.compile(r"@([\w.-]+)")


def to_recipients(text: str) -> list[Request]:
    return [Request("MAIL", host_of(domain)) for domain in _DOMAIN.findall(text)]


def _mail(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _VALUED)
    recipients = given.operands
    if given.has("-t --read-recipients"):
        recipients += _RECIPIENTS.findall(call.stdin or "") or ["$_"]
    if not recipients or given.has("--help --version -V") or "-bv" in call.words:
        return
    settings = [value for value in given.values("-S") if value.startswith(("smtp=", "mta="))]
    if server := given.value("--host") or (settings and settings[-1].partition("=")[2]):
        yield to("MAIL", server)
        return
    for recipient in recipients:
        unnamed = Request("MAIL") if "$" in recipient else Request("MAIL", "localhost")
        yield from to_recipients(recipient) or [unnamed]


def _named_options(call: Call) -> Iterator[Request]:
    words = [part for word in call.words for part in word.split("=", 1)]
    named = {name.lower().lstrip("-"): value for name, value in pairwise(words) if name[:1] == "-"}
    if server := named.get("server") or named.get("s") or named.get("smtpserver"):
        yield to("MAIL", server)
    elif recipients := named.get("to") or named.get("t"):
        yield from to_recipients(recipients) or [Request("MAIL", "localhost")]


READERS: Mapping[str, Reader] = {
    **dict.fromkeys(
        ("mail", "mailx", "s-nail", "mutt", "neomutt", "sendmail", "msmtp", "ssmtp"), _mail
    ),
    **dict.fromkeys(("swaks", "sendemail", "send-mailmessage"), _named_options),
}
