"""`dataclass` itself is the measure."""

from dataclasses import FrozenInstanceError, dataclass, field
from itertools import product

import pytest

from antiphon.live.value_class import value_class


def samples(decorate):
    @decorate
    class Point:
        x: object
        hidden: int = field(default=0, repr=False)
        unhashed: object = field(default=None, hash=False)
        ignored: int = field(default=0, compare=False)

    @decorate
    class Other(Point):
        def __repr__(self):
            return "its own"

    more = Point(1, unhashed=[]), Point(1, ignored=2), Other(1), (1, 0, None)
    return [Point(1), Point(1), Point("1"), Point(1, 2), *more]


@pytest.mark.parametrize("frozen", [False, True])
def test_values_compare_and_print_as_dataclasses_do(frozen):
    ours, theirs = samples(value_class(frozen=frozen)), samples(dataclass(frozen=frozen))
    assert [a == b for a, b in product(ours, ours)] == [a == b for a, b in product(theirs, theirs)]
    assert [*map(repr, ours)] == [*map(repr, theirs)]


def test_only_frozen_values_are_hashed_and_they_cannot_be_changed():
    ours, theirs = samples(value_class(frozen=True)), samples(dataclass(frozen=True))
    assert [*map(hash, ours)] == [*map(hash, theirs)]
    with pytest.raises(FrozenInstanceError):
        ours[0].x = 2
    with pytest.raises(TypeError, match="unhashable"):
        hash(samples(value_class())[0])
