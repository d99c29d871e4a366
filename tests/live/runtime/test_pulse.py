from antiphon.live.runtime.pulse import TRUSTED_AGAIN_AFTER, Pulse


def ponged_after(*delays):
    """A pulse whose last ping, at 100 s, is still unanswered."""
    pulse, now = Pulse(), 0.0
    for delay in delays:
        assert pulse.ping_due(now) and not pulse.ping_due(now + delay)
        pulse.heard(now + delay, pong=True)
        now += delay + 1
    assert pulse.ping_due(100)
    return pulse


def test_a_missing_pong_counts_after_prompt_ones():
    pulse = ponged_after(0.1)
    assert (pulse.missing_for(100.5), pulse.missing_for(102)) == (0, 3)


def test_it_says_nothing_of_a_server_that_has_been_slow_to_pong_or_never_has():
    assert ponged_after().missing_for(130) == ponged_after(0.1, 8, 0.1).missing_for(130) == 0


def test_a_frame_that_overtakes_the_pong_shows_that_pongs_are_slow():
    pulse = ponged_after(0.1)
    pulse.heard(101.5, pong=False)
    assert pulse.missing_for(130) == 0


def test_one_slow_pong_is_forgotten_in_time():
    assert ponged_after(8, *[0.1] * TRUSTED_AGAIN_AFTER).missing_for(102) == 3
