"""The changes that editor tools, patches and `sed -i` make to files."""

import re
from collections.abc import Iterator
from typing import Any

from runwatch.events.commands.arguments import Arguments
from runwatch.events.commands.request import Edit

_PATH_KEYS = ("path", "file_path", "filePath", "filename", "file_name", "file", "target_file")
_WHOLE_KEYS = ("file_text", "content", "contents", "text", "code")
_OLD_KEYS = ("old_str", "old_string", "oldString", "oldText", "old_text")
_NEW_KEYS = ("new_str", "new_string", "newString", "newText", "new_text", "insert_text")
_PATCH_KEYS = ("patch", "input", "diff")
_FILE_HEADER = re.compile(r"^(?:\*\*\* (Add|Update) File: |\+\+\+ )([^\t\n]++).*+\n", re.M)
_HUNK_HEADER = re.compile(r"^@@.*+\n", re.M)
_SUBSTITUTION = re.compile(r"s([/|#,@])(.{1,512}?)(?<!\\)\1(.{0,512}?)(?<!\\)\1[gI]*")


def of_tool(arguments: dict[str, Any]) -> list[Edit]:
    """Editors have many names, but few ways of naming their arguments."""
    path = first_text(arguments, *_PATH_KEYS)
    if path is None:
        return list(of_patch(first_text(arguments, *_PATCH_KEYS) or ""))
    if (whole := first_text(arguments, *_WHOLE_KEYS)) is not None:
        appends = arguments.get("append") is True or arguments.get("mode") in ("a", "append")
        return [Edit(path, whole, "" if appends else None)]
    listed = arguments.get("edits")
    return [
        Edit(path, new, first_text(change, *_OLD_KEYS) or "")
        for change in (listed if type(listed) is list else [arguments])
        if type(change) is dict and (new := first_text(change, *_NEW_KEYS)) is not None
    ]


def of_patch(patch: str) -> Iterator[Edit]:
    """A unified diff, or the form that `apply_patch` takes."""
    _, *parts = _FILE_HEADER.split(patch)
    for action, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        is_new = action == "Add" or body.startswith("@@ -0,0 ")
        for hunk in filter(None, _HUNK_HEADER.split(body)):
            lines = [line for line in hunk.splitlines() if not line.startswith("--- ")]
            old, new = (
                "\n".join(line[1:] for line in lines if line[:1] in ("", " ", sign))
                for sign in "-+"
            )
            yield Edit(path.strip(), new, None if is_new else old)


def of_sed(words: list[str]) -> Iterator[Edit]:
    """The pattern is taken as plain text, which a host or a URL is."""
    given = Arguments(words, "-e --expression")
    if not given.has("-i --in-place"):
        return
    scripts = given.values("-e --expression")
    paths = given.operands if scripts else given.operands[1:]
    for script in (scripts or given.operands[:1])[:8]:
        parts = _SUBSTITUTION.fullmatch(script)
        old, new = (part.replace("\\", "") for part in parts.groups()[1:]) if parts else ("", "")
        yield from (Edit(path, new, old, everywhere=True) for path in paths)


def first_text(arguments: dict[str, Any], *keys: str) -> str | None:
    return next((value for key in keys if type(value := arguments.get(key)) is str), None)
