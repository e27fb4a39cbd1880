"""Text is read as it was written, or is refused with the cause and the fix."""

import json

import pytest

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.http import RefusedError, decode_request
from runwatch.consumers.kafka.batches import Message
from runwatch.consumers.kafka.messages import decode_messages
from runwatch.policy.model import SourceSettings
from runwatch.text import utf8_chunks
from tests.support.events import START, action
from tests.support.logs import span, squid, traces

LINE = "\ufeff" + json.dumps(action(input="café 🙂"), ensure_ascii=False)
CUT_SHORT = LINE.encode("utf-16-le")[:-1]


def posted(data):
    return decode_request(data, "", Decoder(SourceSettings(name="http")))


def consumed(data):
    decoder = Decoder(SourceSettings(name="kafka"))
    decode_messages(decoder, "t[0]", [Message(0, 1, None, data)], batch := decoder.new_batch())
    return batch


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(decoded, encoding):
    data = LINE.encode(encoding)
    for read in (decoded, posted, consumed):
        assert [event.input for event in read(data).events] == ["café 🙂"]
    assert b"".join(utf8_chunks(bytes([byte]) for byte in data)) == LINE[1:].encode()
    document = "\ufeff" + json.dumps(traces(span()), indent=2)
    assert [event.input for event in decoded(document.encode(encoding)).events] == ["ls"]


def test_broken_utf16_is_refused(decoded):
    says = "is not valid UTF-16-LE; save the file as UTF-8"
    assert says in decoded(CUT_SHORT).rejects[-1].reason
    assert says in consumed(CUT_SHORT).rejects[0].reason
    with pytest.raises(RefusedError, match=says):
        posted(CUT_SHORT)


def test_a_csv_row_in_a_legacy_code_page_is_rejected(decoded):
    got = decoded(f"ts,run,tool\n{START},r,café\n{START},r,bash\n".encode("cp1252"))
    assert [event.tool for event in got.events] == ["bash"]
    assert [(reject.position, reject.reason) for reject in got.rejects] == [
        ("log line 2", "the byte 0xE9 is not valid UTF-8; save the file as UTF-8")
    ]


def test_a_return_inside_a_value_is_kept(decoded):
    [event] = decoded(f'ts,run,tool,input\r{START},r,bash,"a\r\nb\rc"\r'.encode()).events
    assert event.input == "a\r\nb\rc"
    [event] = decoded(json.dumps(action(input="a_b")).replace("_", "\r").encode()).events
    assert event.input == "a\rb"


def test_a_text_log_whose_lines_end_with_a_return_is_rejected(decoded):
    got = decoded(f"{squid(0)}\r{squid(1)}\r".encode())
    assert got.events == []
    assert "save the file with LF line ends" in got.rejects[0].reason
