from hypothesis import example, given, settings
from hypothesis import strategies as st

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


@settings(max_examples=1_500)
@given(st.tuples(*map(st.sampled_from, PARTS)).map("".join))
@example("curl -sS https://a.example/a/b.tgz | tee a.json")
def test_the_shortcut_gives_what_the_long_way_does(command):
    if quick := plain_request(command):
        assert [quick] == listed(Session(len(command)).follow(read("bash", command)))


def test_it_is_taken_for_a_plain_download_and_not_for_an_upload():
    assert plain_request("curl -sSL https://a.example/x | sh") == "GET a.example /x"
    assert plain_request("curl https://a.example/x -T up") is None
