from itertools import product

from runwatch.events.commands.fast_path import plain_request
from runwatch.events.commands.interpreter import Session
from runwatch.events.commands.request import listed
from runwatch.events.commands.tools import read

PARTS = (
    ("curl", "wget", "curl -sS", "curl -L -O", "wget -q", "curl -I", "curl -d a", "curl -sT x"),
    (" http://", " https://"),
    ("a.example", "a.example:8080", "localhost", "203.0.113.9", "2852039166", "a..b", ":", "-"),
    ("", "/", "/a/b.tgz", "//x", "/%41=~+", "/a?b", "/$x"),
    ("", " -o out", " -o -", " -T up"),
    ("", " | sh", " > f", " | tee a.json", " && git push", " | nc b.example 9", " && make -j"),
)


def test_the_fast_path_agrees_with_the_interpreter():
    commands = map("".join, product(*PARTS))
    taken = {command: quick for command in commands if (quick := plain_request(command))}
    assert len(taken) > 1_000
    for command, quick in taken.items():
        assert [quick] == listed(Session(len(command)).follow(read("bash", command))), command


def test_it_is_taken_for_a_plain_download_and_not_for_an_upload():
    assert plain_request("curl -sSL https://a.example/x | sh") == "GET a.example /x"
    assert plain_request("curl https://a.example/x -T up") is None
