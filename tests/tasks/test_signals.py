import signal

import pytest

from fairseq_mnmt.tasks.launch import catching


@pytest.mark.parametrize("under_nohup", [True, False])
def test_signals_are_noted_and_the_handlers_put_back(under_nohup):
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    original = signal.signal(signal.SIGHUP, signal.SIG_IGN if under_nohup else signal.SIG_DFL)
    try:
        before, noted = list(map(signal.getsignal, numbers)), []
        with catching(noted.append):
            for number in numbers:
                signal.raise_signal(number)
        assert noted == (numbers[:-1] if under_nohup else numbers)
        assert list(map(signal.getsignal, numbers)) == before
    finally:
        signal.signal(signal.SIGHUP, original)
