import io
import sys

import pytest
from sklearn.tree import DecisionTreeRegressor

from fastcv import cross_validate
from fastcv.runtime import progress
from tests import reference


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "wanted", "is_shown"),
    [
        (Terminal, 0, True, True),
        (io.StringIO, 0, True, False),
        (Terminal, 0, False, False),
        (Terminal, 600, True, False),
    ],
    ids=["terminal", "pipe", "switched off", "short call"],
)
def test_the_bar_is_for_long_work_on_a_terminal(monkeypatch, stream, delay, wanted, is_shown):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    monkeypatch.setattr(sys, "stderr", stream())
    cross_validate(*reference.make_data(), DecisionTreeRegressor(), progress=wanted)
    assert ("1/10" in sys.stderr.getvalue()) == is_shown
    assert bool(sys.stderr.getvalue()) == is_shown


def test_a_failed_call_does_not_silence_the_next(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    with pytest.raises(ZeroDivisionError) as failure:
        cross_validate(
            *reference.make_data(), DecisionTreeRegressor(), n_repeats=2, metric=lambda *_: 1 / 0
        )
    monkeypatch.setattr(sys, "stderr", Terminal())
    cross_validate(*reference.make_data(), DecisionTreeRegressor())
    assert "1/10" in sys.stderr.getvalue(), failure
