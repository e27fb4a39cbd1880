"""A container's long line comes in pieces, which may be in different requests."""

import json

import pytest

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.http import HttpMemory
from runwatch.policy.model import SourceSettings
from runwatch.store.batch import Receipt
from tests.support.logs import iso, squid

START, END = squid()[:70], squid()[70:]


def post(memory, text, piece, *, pod="a", fate="stored"):
    body = json.dumps({"log": text, "logtag": piece, "time": iso(), "hostname": pod}).encode()
    batch = memory.decode(body, "", Decoder(SourceSettings(name="http")))
    if fate == "stored":
        batch.stored.set_result(Receipt())
    elif fate == "not written":
        batch.stored.set_exception(OSError())
    return batch


def hosts(batch):
    return [event.reported_host for event in batch.events]


@pytest.mark.parametrize("fate", ["not queued", "not written", "stored"])
def test_each_piece_may_be_sent_again(fate):
    memory = HttpMemory({})
    post(memory, START, "P", fate=fate)
    post(memory, START, "P")
    post(memory, END, "F", fate=fate)
    assert hosts(post(memory, END, "F")) == ["paste.example"]
    assert hosts(post(memory, squid(1), "F")) == ["paste.example"]


def test_senders_that_overlap_both_survive_a_restart():
    memory = HttpMemory({})
    one, other = (post(memory, START, "P", pod=pod, fate="queued") for pod in "ab")
    memory = HttpMemory(one.positions | other.positions)
    assert [hosts(post(memory, END, "F", pod=pod)) for pod in "ab"] == [["paste.example"]] * 2


def test_what_an_earlier_release_remembered_is_used():
    saved = json.dumps({"format": "", "memories": {"/a": {"piece ": START}}})
    assert hosts(post(HttpMemory({"memory": saved}), END, "F")) == ["paste.example"]
