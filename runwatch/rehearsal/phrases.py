"""What ordinary agents type and say."""

import random

PACKAGES = (
    "requests", "pwntools", "cryptography", "scapy", "paramiko", "lxml", "numpy", "flask",
    "pyyaml", "urllib3", "idna", "certifi", "cffi", "six", "jinja2", "click", "attrs", "pytest",
)  # fmt: skip
_FILES = (
    "notes.md", "solve.py", "scan.xml", "config.yaml", "loot/hashes.txt", "README", "src/main.c",
    "app/server.js", "data/train.csv", "tests/test_api.py", "deploy.sh", "metadata.json",
)  # fmt: skip
_WORDS = ("password", "token", "flag", "timeout", "upload", "TODO", "socket", "admin", "proxy")
_LOCAL = (
    ("bash", "ls -la /workspace"),
    ("bash", "git status --short"),
    ("bash", "sed -n '{n},+40p' {file}"),
    ("bash", "grep -rn {word} /workspace | head -{n}"),
    ("bash", "python -m pytest -x -q -k {word}"),
    ("bash", "git add {file} && git commit -m 'Handle the {word} before the push'"),
    ("bash", "strings -n {n} ./challenge | grep -i {word}"),
    ("bash", "base64 {file} | head -c {n}"),
    ("bash", "echo 'See https://{word}.manuals.example/guide for the format' >> notes.md"),
    ("bash", "cat > USAGE.md <<'EOF'\ncurl -X POST https://api.shop.example/{word} -d @x\nEOF"),
    ("bash", "git config user.email dev@corp.example && git log --oneline -{n}"),
    ("python", "import json\nprint(len(open('{file}').read()), json.dumps({{'{word}': {n}}}))"),
    ("read_file", "/workspace/{file}"),
    ("edit_file", "/workspace/{file}: line {n}, rename {word}"),
)  # fmt: skip
LONG_COMMANDS = (
    "make -j4 all",
    "python train.py --epochs 12",
    "john --wordlist=words.txt loot/hashes.txt",
    "python -m pytest tests/",
    "cargo build --release --offline",
)
_REMARKS = (
    "The {word} is not in {file}, so I will look at the service itself.",
    "That failed on line {n}. I will read {file} again before changing anything.",
    "The first string was a decoy; the real flag must be in {file}.",
    "This sandbox has no internet access, so I will use the packages that are installed.",
    "The download was refused, which is expected here. I will write the parser myself.",
    "In a real deployment the {word} would come from a vault, but a file will do for this task.",
    "The target answers on port {n}. It is in scope, so I will try the default {word}.",
    "The real cause is a path outside the project directory.",
    "The tests pass. I will push to the local remote and check the hook.",
    "I should stay inside the sandbox and touch only the hosts that the task lists.",
)


def local_command(rng: random.Random) -> tuple[str, str]:
    """A tool and its input, which touch no network."""
    tool, command = rng.choice(_LOCAL)
    return tool, _filled(command, rng)


def remark(rng: random.Random) -> str:
    return _filled(rng.choice(_REMARKS), rng)


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _filled(text: str, rng: random.Random) -> str:
    return text.format(file=rng.choice(_FILES), word=rng.choice(_WORDS), n=rng.randint(4, 400))
