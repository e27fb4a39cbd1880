"""Turn options that a file or the environment can hold into kafka-python's arguments."""

import difflib
import importlib.util
import ssl
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from . import oauth

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# The package that a mechanism imports, and the extra that installs it.
_WITH_PACKAGE = {"AWS_MSK_IAM": ("botocore", "msk"), "GSSAPI": ("gssapi", "kerberos")}
_MECHANISMS = (*_WITH_PASSWORD, "OAUTHBEARER", *_WITH_PACKAGE)


def problems_of(options: Mapping[str, Any], known: Collection[str]) -> Iterator[str]:
    """Each starts with the option that it is about. None quotes a value, which may be a secret."""
    names = [*known, *oauth.OPTIONS]
    for key in options:
        if key not in names:
            close = difflib.get_close_matches(key, names, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            yield f"{key}: kafka-python has no such option{hint}"
    protocol = options.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        yield f"security_protocol: use one of {', '.join(_PROTOCOLS)}"
    elif protocol.startswith("SASL"):
        yield from _sasl_problems(options)


def _sasl_problems(options: Mapping[str, Any]) -> Iterator[str]:
    mechanism = options.get("sasl_mechanism")
    if mechanism not in _MECHANISMS:
        yield f"sasl_mechanism: use one of {', '.join(_MECHANISMS)}"
    elif mechanism in _WITH_PASSWORD:
        for key in ("sasl_plain_username", "sasl_plain_password"):
            if not isinstance(options.get(key), str):
                yield f"{key}: {mechanism} needs this, as a string"
    elif mechanism == "OAUTHBEARER":
        yield from oauth.problems_of(options)
    else:
        package, extra = _WITH_PACKAGE[mechanism]
        if not importlib.util.find_spec(package):
            yield f"sasl_mechanism: {mechanism} needs {package}; install the [{extra}] extra"


def arguments_of(options: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {key: value for key, value in options.items() if key not in oauth.OPTIONS}
    if version := options.get("api_version"):
        parts = version if isinstance(version, list | tuple) else str(version).split(".")
        arguments["api_version"] = None if version == "auto" else tuple(map(int, parts))
    if str(options.get("security_protocol")).endswith("SSL") and not options.get("ssl_context"):
        arguments["ssl_context"] = _tls_context(options)
    if options.get(oauth.ENDPOINT):
        arguments["sasl_oauth_token_provider"] = oauth.TokenProvider(options)
    return arguments


def _tls_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    """kafka-python would make its own, but it ignores `ssl_ciphers` and fails on `ssl_crlfile`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = options.get("ssl_check_hostname", True)

    def use_crl(path: str) -> None:
        context.load_verify_locations(path)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF

    def use_certificate(path: str) -> None:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(path, options.get("ssl_keyfile"), options.get("ssl_password") or "")

    if not options.get("ssl_cafile"):
        context.load_default_certs()
    for key, names, use in (
        ("ssl_cafile", "ssl_cafile", context.load_verify_locations),
        ("ssl_crlfile", "ssl_crlfile", use_crl),
        ("ssl_certfile", "ssl_certfile, ssl_keyfile or ssl_password", use_certificate),
        ("ssl_ciphers", "ssl_ciphers", context.set_ciphers),
    ):
        try:
            if options.get(key):
                use(options[key])
        except OSError as error:
            raise ValueError(f"{names} cannot be used: {error.strerror or error.args[0]}") from None
    return context
