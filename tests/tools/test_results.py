import datetime
import decimal
from dataclasses import dataclass

import numpy as np
import pytest
from pydantic import BaseModel

from antiphon.tools import Image, ToolError
from antiphon.tools.outcome import raised, returned

PNG = b"\x89PNG\r\n\x1a\n...."


class Receipt(BaseModel):
    day: datetime.date
    total: decimal.Decimal


@dataclass
class Labelled:
    label: str
    value: object


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        (float("nan"), None),
        ({1: ("é", {2})}, {"1": ["é", [2]]}),
        (np.arange(2), [0, 1]),
        (datetime.timedelta(minutes=5), "PT5M"),
        (
            Labelled("a", Receipt(day="2027-01-02", total="1.10")),
            {"label": "a", "value": {"day": "2027-01-02", "total": "1.10"}},
        ),
    ],
)
def test_a_result_becomes_json(value, expected):
    assert returned(value).result == expected


def test_images_travel_beside_the_result():
    outcome = returned([Labelled("door", Image(PNG))])
    assert outcome.result == [{"label": "door", "value": "[image 1]"}]
    assert outcome.images == (Image(PNG, "image/png"),)


@pytest.mark.parametrize(
    ("value", "message"),
    [("x" * 64_000, "64,000"), (object(), "not JSON"), ([Image(PNG)] * 4, "limit is 3")],
    ids=["large", "opaque", "images"],
)
def test_a_result_that_cannot_be_sent_still_says_that_the_tool_ran(value, message):
    error = returned(value).error
    assert error.startswith("The tool ran")
    assert message in error


def test_an_error_is_one_short_line_with_no_traceback():
    assert raised(KeyError("x")).error == "KeyError"
    assert raised(ToolError("We are\nclosed.")).error == "We are closed."
    assert raised(ToolError("bad \udc80")).error == "bad ?"
    assert raised(ToolError("Oh. Traceback (most recent call last): x")).error == "Oh."
    assert len(raised(ToolError("x" * 9_000)).error) == 400


def test_an_images_type_is_read_from_its_bytes():
    assert Image(b"\xff\xd8\xff\xe0").mime_type == "image/jpeg"
    assert Image(b"RIFF\0\0\0\0WEBPVP8 ").mime_type == "image/webp"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PNG + bytes(5_000_000),), "limit is 5,000,000"),
        ((b"GIF89a",), "JPEG, PNG or WebP"),
        ((PNG, "application/pdf"), "not application/pdf"),
        ((b"", "image/png"), "empty"),
    ],
)
def test_an_unusable_image_is_refused_with_the_limit(arguments, message):
    with pytest.raises(ToolError, match=message):
        Image(*arguments)
