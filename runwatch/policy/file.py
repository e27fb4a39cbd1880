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
        self._settled: bytes | None = None
        if named or path.exists():
            self._settled = read_policy_file(path)
            self.policy = parse_policy(self._settled, path)
        self._latest = self._settled

    def poll(self) -> bool:
        """Look at the file once. True when the policy or the error has changed."""
        try:
            content, unreadable = read_policy_file(self.path), None
        except PolicyError as error:
            content, unreadable = None, str(error)
        # An editor may be halfway through saving: act only on what is seen twice running.
        steady, self._latest = content == self._latest, content
        if not steady or content == self._settled:
            return False
        self._settled = content
        if content is None:
            self.error = unreadable if self.policy else None
            return True
        try:
            self.policy, self.error = parse_policy(content, self.path), None
        except PolicyError as error:
            self.error = str(error)
        return True
