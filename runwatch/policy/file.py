"""Notice edits to the policy file, and keep the last good policy through a broken one."""

from pathlib import Path

from runwatch.policy.loader import PolicyError, parse_policy, read_policy_file
from runwatch.policy.model import Policy

DEFAULT_POLICY_FILE = Path("runwatch.toml")


class PolicyFile:
    """A file that was named must exist. Otherwise `policy` is None until the default one does."""

    def __init__(self, named: Path | None) -> None:
        self.path = path = named or DEFAULT_POLICY_FILE
        self.policy: Policy | None = None
        self.error: str | None = None
        self._applied: bytes | None = None
        if named or path.exists():
            self._applied = read_policy_file(path)
            self.policy = parse_policy(self._applied, path)
        self._latest = self._applied

    def poll(self) -> bool:
        """Read the file once. Returns True if the policy or the error has changed."""
        try:
            content, unreadable = read_policy_file(self.path), None
        except PolicyError as error:
            content, unreadable = None, str(error)
        # An editor may be halfway through saving: wait until two polls in a row agree.
        steady, self._latest = content == self._latest, content
        if not steady or content == self._applied:
            return False
        self._applied = content
        if content is None:
            self.error = unreadable if self.policy else None
            return True
        try:
            self.policy, self.error = parse_policy(content, self.path), None
        except PolicyError as error:
            self.error = str(error)
        return True
