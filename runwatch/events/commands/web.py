"""HTTP clients on the command line."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import Request, method, to

_CURL_DATA = "-d --data --data-ascii --data-binary --data-raw --data-urlencode --json"
_CURL_FORM = "-F --form --form-string"
_CURL_VALUED = f"""{_CURL_DATA} {_CURL_FORM} -A -b -c -C -D -e -E -H -K -m -o -P -Q -r -t -T -u -U
    -w -x -X -y -Y -z --abstract-unix-socket --aws-sigv4 --cacert --capath --cert --cert-type
    --ciphers --config --connect-timeout --connect-to --continue-at --cookie --cookie-jar
    --dns-servers --doh-url --dump-header --header --interface --keepalive-time --key --key-type
    --limit-rate --local-port --mail-auth --mail-from --mail-rcpt --max-filesize --max-redirs
    --max-time --netrc-file --noproxy --oauth2-bearer --output --output-dir --parallel-max --pass
    --preproxy --proto --proto-default --proto-redir --proxy --proxy-header --proxy-user --quote
    --range --referer --request --request-target --resolve --retry --retry-delay --retry-max-time
    --socks4 --socks4a --socks5 --socks5-hostname --speed-limit --speed-time --stderr --time-cond
    --tls-max --trace --trace-ascii --unix-socket --upload-file --url --url-query --user
    --user-agent --variable --write-out"""
_WGET_VALUED = """-a -A -B -D -e -i -I -l -n -o -O -P -Q -R -t -T -U -w -X --accept --append-output
    --base --body-data --body-file --ca-certificate --connect-timeout --cut-dirs --directory-prefix
    --domains --execute --header --http-password --http-user --input-file --level --limit-rate
    --load-cookies --method --output-document --output-file --password --post-data --post-file
    --progress --read-timeout --referer --reject --save-cookies --timeout --tries --user
    --user-agent --wait --waitretry"""
_HTTPIE_VALUED = """-a -A -o -p -s --auth --auth-type --cert --cert-key --output --pretty --print
    --proxy --raw --session --style --timeout --verify"""
_HTTPIE_DATA = re.compile(r"[^:=@]+(?::=|=(?!=)|@)")
_POWERSHELL_SWITCHES = ("-usebasicparsing", "-skipcertificatecheck", "-passthru", "-verbose")


def _curl(call: Call) -> Iterator[Request]:
    for separator, words in groupby(call.words, ("--next", "-:").__contains__):
        if not separator:
            yield from _transfer(Arguments(list(words), _CURL_VALUED))


def _transfer(given: Arguments) -> Iterator[Request]:
    verb = "HEAD" if given.has("-I --head") else "GET"
    if given.has("-T --upload-file"):
        verb = "PUT"
    elif given.has(_CURL_FORM) or (given.has(_CURL_DATA) and not given.has("-G --get")):
        verb = "POST"
    if given.has("-X --request"):
        verb = method(given.value("-X --request"), verb)
    on_socket = given.has("--unix-socket --abstract-unix-socket")
    for url in given.operands + given.values("--url"):
        if url[:8].lower().startswith(("smtp://", "smtps://")):
            sends = verb == "PUT" or given.has("--mail-rcpt")
            yield Request("MAIL" if sends else "GET", to(verb, url).host)
        elif on_socket:
            yield to(verb, url)._replace(host="localhost")
        elif _could_be_url(url):
            yield to(verb, url)


def _wget(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _WGET_VALUED)
    verb = method(
        given.value("--method"), "POST" if given.has("--post-data --post-file") else "GET"
    )
    return (to(verb, url) for url in given.operands if _could_be_url(url))


def _httpie(call: Call) -> Iterator[Request]:
    given = Arguments(call.words, _HTTPIE_VALUED)
    words = given.operands
    named = words.pop(0) if len(words) > 1 and words[0].isalpha() else None
    if named == "localhost":
        words, named = [named, *words], None
    if words and _could_be_url(words[0]) and not given.has("--offline"):
        sends = call.stdin is not None or given.has("--raw")
        verb = "POST" if sends or any(map(_HTTPIE_DATA.match, words[1:])) else "GET"
        url = f"localhost{words[0]}" if words[0].startswith(":") else words[0]
        yield to(method(named, verb), url)


def _powershell(call: Call) -> Iterator[Request]:
    named: dict[str, str] = {}
    words = iter(call.words)
    for word in words:
        if not word.startswith("-"):
            named.setdefault("-uri", word)
        elif word.lower() not in _POWERSHELL_SWITCHES:
            named[word.lower()] = next(words, "")
    if "-uri" in named:
        yield to(method(named.get("-method"), "GET"), named["-uri"])


def _download(call: Call) -> Iterator[Request]:
    return (
        to("GET", word) for word in call.words if word.startswith(("http", "ftp")) and "://" in word
    )


def _could_be_url(word: str) -> bool:
    """The value of an option that is not listed above looks like an operand."""
    if "://" in word[:32]:
        return True
    return (
        word[:1] not in ("", "/", ".", "-", "@")
        and " " not in word
        and len(word) > 1
        and not (word.isdigit() and len(word) < 8)
    )


READERS: Mapping[str, Reader] = {
    "curl": _curl,
    "wget": _wget,
    **dict.fromkeys(("http", "https", "httpie", "xh", "xhs"), _httpie),
    **dict.fromkeys(("invoke-webrequest", "invoke-restmethod", "iwr", "irm"), _powershell),
    **dict.fromkeys(("aria2c", "axel", "lynx", "w3m", "elinks", "yt-dlp", "svn", "hg"), _download),
}
