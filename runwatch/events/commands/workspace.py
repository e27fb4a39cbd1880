"""An agent's files, exported variables and git remotes, as far as its actions show them."""

from collections.abc import Mapping

from runwatch.events.commands.programs import may_matter
from runwatch.events.commands.request import Edit

# What is remembered between actions, under "file:NAME", "variable:NAME" and "remote:FOLDER/NAME".
Memory = Mapping[str, str]
# None forgets an entry.
Changes = Mapping[str, str | None]

MOST_ENTRIES = 128
MOST_CHARS = 262_144
_FILE_CHARS = 65_536
_KEY_CHARS = 512


class Workspace:
    """For one action. A file is known by its base name, since the working folder is not."""

    def __init__(self, memory: Memory, size: int) -> None:
        self._memory = memory
        self.files, self.variables, self.remotes = (
            _of_kind(memory, kind) for kind in ("file:", "variable:", "remote:")
        )
        self.exported = set(self.variables)
        self.folder = ""  # its base name, once this action has changed it
        # Variables, loops and pipes can make a short text a vast one. This bounds what they add.
        self.growth = 65_536 + 8 * size + 4 * size_of(memory)

    def read(self, path: str) -> str:
        text = self.files.get(base_name(path), "") if self.growth > 0 else ""
        self.growth -= len(text)
        return text

    def apply(self, edit: Edit) -> None:
        """An edit that does not fit is appended, since only a part of the file may be known."""
        name = base_name(edit.path)
        if not name or edit.path.startswith("/dev/"):
            return
        if edit.old is None:
            self.files[name] = edit.new
        elif self.growth > 0:
            text = self.read(name)
            if edit.old and edit.old in text:
                self.files[name] = text.replace(edit.old, edit.new, 16 if edit.everywhere else 1)
            elif edit.new and not edit.everywhere:
                self.files[name] = f"{text}\n{edit.new}" if text else edit.new

    def change_folder(self, path: str) -> None:
        self.folder = base_name(path.rstrip("/"))
        # A remote that was set in an unknown folder may not be this one's.
        for name in [name for name in self.remotes if name.startswith("/")]:
            del self.remotes[name]

    def changes(self) -> Changes:
        now = {f"remote:{name}": place for name, place in self.remotes.items()}
        now |= {f"variable:{k}": v for k, v in self.variables.items() if k in self.exported}
        files = {f"file:{name}": _shortened(text) for name, text in self.files.items()}
        if now | files == self._memory:
            return {}
        kept = dict(self._memory)
        update(kept, now | {key: text for key, text in files.items() if self._is_new(key, text)})
        # A script that starts one of those matters too.
        names = names_in(kept)
        now |= {key: text for key, text in files.items() if kept.get(key) == text}
        now |= {
            key: text for key, text in files.items() if key not in now and mentions(names, text)
        }
        added: dict[str, str] = {}
        update(added, {key: text for key, text in now.items() if self._memory.get(key) != text})
        return {**dict.fromkeys(key for key in self._memory if key not in now), **added}

    def _is_new(self, key: str, text: str) -> bool:
        return self._memory.get(key) != text and may_matter(text)


def update(memory: dict[str, str], changes: Changes) -> None:
    """What was changed longest ago makes way."""
    for key, text in changes.items():
        memory.pop(key, None)
        if text is not None and len(key) <= _KEY_CHARS:
            memory[key] = text
    size, excess = size_of(memory), len(memory) - MOST_ENTRIES
    for key in list(memory):
        if size <= MOST_CHARS and excess <= 0:
            break
        size, excess = size - len(key) - len(memory.pop(key)), excess - 1


def size_of(memory: Memory) -> int:
    return sum(map(len, memory)) + sum(map(len, memory.values()))


def names_in(memory: Memory) -> set[str]:
    """An action that has none of these reads the same without the memory."""
    names = set()
    for key in memory:
        kind, _, name = key.partition(":")
        if kind != "remote":
            names.add(name)
        else:
            names |= {"push", "pull", "fetch", "remote", *(["cd "] if name[0] == "/" else [])}
    return names


def mentions(names: set[str], text: str | None) -> bool:
    return any(map((text or "").__contains__, names))


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _of_kind(memory: Memory, kind: str) -> dict[str, str]:
    return {key[len(kind) :]: text for key, text in memory.items() if key.startswith(kind)}


def _shortened(text: str) -> str:
    half = _FILE_CHARS // 2
    return text if len(text) <= _FILE_CHARS else f"{text[: half - 1]}\n{text[-half:]}"
