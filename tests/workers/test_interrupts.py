import signal

import pytest

from tabmixer.workers.interrupts import defer_interrupts, handle_interrupts


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_an_uninterrupted_block_and_is_then_raised(number):
    reached = []

    def work():
        with handle_interrupts():
            with defer_interrupts():
                signal.raise_signal(number)
                reached.append("the block's end")
            reached.append("what follows")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert reached == ["the block's end"]
