"""Make an agent's text inert in chat, mail and SMS: one line with no link, mention or markup."""

import re
import unicodedata

from runwatch import words

_INERT = str.maketrans({
    "<": "‹", ">": "›", "[": "(", "]": ")", "`": "'", "*": "∗", "|": "¦", "~": "∼", "\\": "∖",
    "@": "(at)", "。": ".",
})  # fmt: skip
_ENTITY = re.compile(r"&(?=#|\w+;)")
_CHANNEL = re.compile(r"#(?=\w)")
# Mail clients decode these in a subject, which would undo all the rest.
_ENCODED_WORD = re.compile(r"=(?=\?)")
_SCHEME = re.compile(r"(?<=[^\W\d]):(?=[\w+/])|:(?=//)")
# Of all dotted words, only a lone decimal number is left as it is.
_DOT = re.compile(r"((?<![\w.-])\d+\.\d+(?![\w.-]))|\.(?=[^\s.,;:()'\"])")


def defanged(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = words.visible(text.translate(_INERT))
    text = _ENCODED_WORD.sub("= ", _CHANNEL.sub("# ", _ENTITY.sub("& ", text)))
    return _DOT.sub(lambda found: found[1] or "[.]", _SCHEME.sub("[:]", text))
