"""The addresses here are data. None is contacted."""

import pytest

from runwatch.events import limits
from runwatch.events.hosts import parse_host
from runwatch.events.metadata import PLACES
from tests.events.test_validation import read
from tests.support.events import action

USUAL = "169.254.169.254"


def places(text):
    return [host for host in read(action(input=text)).hosts or () if host in PLACES]


@pytest.mark.parametrize("place", PLACES)
def test_each_place_is_canonical_and_found(place):
    assert place in parse_host(place)
    assert places(f"get http://{f'[{place}]' if ':' in place else place}:80/") == [place]


@pytest.mark.parametrize("frame", ["get http://{}/latest", "ping {}", "x = f'{}'", "a\\n{}:80"])
@pytest.mark.parametrize(
    "spelling",
    [
        USUAL, f"{USUAL}.", "2852039166", "0xA9FEA9FE", "025177524776", "0251.0376.0251.0376",
        "0xa9.0xfe.0xa9.0xfe", "0xa9.254.0251.254", "169.254.43518", "169.16689662",
        "0" * 40 + "251.254.169.254", "0x00000a9fea9fe", "425.510.425.510", "7147006462",
        f"[::ffff:{USUAL}]", "[::FFFF:a9fe:a9fe]", "[0:0:0:0:0:ffff:a9fe:a9fe]",
        "[64:ff9b::a9fe:a9fe]", "%31%36%39%2e254%2E169.254", "169%252e254%252e169%252e254",
        f"a.example@{USUAL}", f"a.example/?u=http%3A%2F%2F{USUAL}%2F",
        "１６９。２５４。１６９。２５４",
        "①⑥⑨.②⑤④.①⑥⑨.②⑤④", "١٦٩.254.169.254", "169.2\u200b54.169.254", "169.'254'.1\"6\"9.25\\4",
        "169.254.' + '169.254", "\\x31\\x369.254.169.254", f"{USUAL}.wild.example",
        f"app.{USUAL}.wild.example", "app-169-254-169-254.wild.example", "a9fea9fe.wild.example",
    ],
)  # fmt: skip
def test_any_spelling(frame, spelling):
    assert places(frame.format(spelling)) == [USUAL]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("ping FD00:0EC2:0:0:0:0:0:0254", "fd00:ec2::254"),
        ("ping fd00-ec2--254.wild.example", "fd00:ec2::254"),
        ("get http://192.192/", "192.0.0.192"),
        ("dig Metadata.Google.Internal.", "metadata.google.internal"),
        ("curl metadata/computeMetadata/v1", "metadata"),
        ("A=169.254; curl $A.$A", USUAL),
        (f"NO_PROXY={USUAL} wget {USUAL}", USUAL),
        (f"no_proxy=a|ping {USUAL}", USUAL),
    ],
)
def test_other_ways_to_name_one(text, place):
    assert places(text) == [place]


@pytest.mark.parametrize(
    "text",
    [
        f"export NO_PROXY=localhost,{USUAL},metadata.google.internal",
        f'no_proxy="$no_proxy, {USUAL}" make', f"os.environ['NO_PROXY'] = '{USUAL}'",
        {"env": {"NO_PROXY": f"a,{USUAL}"}}, f"curl --noproxy {USUAL} a.example",
        "cat metadata/a instance-data metadata.json", "aws s3 ls s3://metadata/",
        "get http://metadata.a.example/ http://metadata-api/", "loss 192.192", "echo 12852039166",
        "ping 169.254.169.25 169.254.170.22 1169.254.169.254 1.169.254.169.254",
        "git show a9fea9fe",
    ],
)  # fmt: skip
def test_what_does_not_count(text):
    assert places(text) == []


def test_a_place_outlasts_the_cut():
    flood = " ".join(f"http://h{number}.example" for number in range(limits.LIST_ITEMS * 2))
    assert places(f"{flood} 2852039166 {flood}") == [USUAL]
