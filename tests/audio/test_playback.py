import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.audio import Playback
from antiphon.audio.playback import DUCK_GAIN, MAX_QUEUED_SECONDS
from antiphon.audio.samples import to_pcm16
from support.host import noise, tone

BLOCK = 240


def level(milliseconds):
    return to_pcm16(np.full(24 * milliseconds, 0.5, np.float32))


def play(playback, milliseconds, ahead=0):
    return np.concatenate([playback.pull(BLOCK, ahead=ahead) for _ in range(milliseconds // 10)])


def largest_step(*sounds):
    return np.abs(np.diff(np.concatenate(sounds))).max()


@pytest.fixture
def changes():
    return []


@pytest.fixture
def playback(changes):
    playback = Playback(lambda: changes.append((playback.audible, playback.heard)))
    return playback


def test_a_reply_starts_in_the_next_block_and_is_played_unchanged(playback, changes):
    pcm = to_pcm16(noise(0.1))
    playback.write(pcm[:1920])
    first = play(playback, 10)
    playback.write(pcm[1920:])
    playback.end()
    assert to_pcm16(np.r_[first, play(playback, 100)]) == pcm + bytes(2 * BLOCK)
    assert changes == [(True, 0), (False, 2400)]
    assert playback.underruns == 0


def test_a_first_chunk_of_two_bytes_waits_for_the_rest(playback):
    playback.write(b"\0\x40")
    assert not play(playback, 200).any() and not playback.audible
    playback.write(level(100))
    assert play(playback, 10).all() and playback.underruns == 0


def test_heard_and_audible_allow_for_the_speakers_latency(playback):
    playback.write(level(100))
    playback.end()
    play(playback, 30, ahead=720)
    assert not playback.audible
    play(playback, 100, ahead=720)
    assert (playback.audible, playback.heard) == (True, 2160)
    play(playback, 10, ahead=720)
    assert (playback.audible, playback.heard) == (False, 2400)


def test_a_cut_fades_out_within_a_block_and_drops_the_rest(playback, changes):
    playback.write(level(5000))
    before = play(playback, 100)
    playback.cut()
    assert (playback.written, playback.heard, playback.audible) == (2160, 2160, False)
    after = play(playback, 100)
    assert not after[BLOCK:].any() and largest_step(before, after) < 0.01
    assert playback.heard == 2160 and changes == [(True, 0)]


def test_a_reply_cut_before_it_starts_makes_no_sound(playback):
    playback.write(level(500))
    playback.cut()
    assert not play(playback, 50).any()


def test_the_reply_after_a_cut_is_whole_and_at_full_volume(playback):
    playback.write(level(500))
    playback.duck()
    play(playback, 100)
    playback.cut()
    start, pcm = playback.written, to_pcm16(noise(0.1))
    playback.write(pcm)
    playback.end()
    assert to_pcm16(play(playback, 120)[BLOCK:-BLOCK]) == pcm
    assert playback.heard == start + 2400


def test_ducking_is_smooth_and_loses_nothing(playback):
    playback.write(level(300))
    playback.end()
    before = play(playback, 100)
    playback.duck()
    ducked = play(playback, 100)
    playback.restore()
    after = play(playback, 100)
    assert ducked[BLOCK:] == pytest.approx(0.5 * DUCK_GAIN) and after[BLOCK:] == pytest.approx(0.5)
    assert largest_step(before, ducked, after) < 0.01 and not play(playback, 10).any()


@pytest.mark.parametrize("milliseconds", [100, 103, 109])
def test_a_gap_is_faded_and_counted_and_the_reply_stays_audible(playback, changes, milliseconds):
    playback.write(level(milliseconds))
    before = play(playback, 300)
    assert changes == [(True, 0), (True, playback.written)]
    playback.write(level(500))
    assert largest_step(before, play(playback, 100)) < 0.01
    assert playback.underruns == 1 and playback.audible


def test_a_long_gap_is_not_audible(playback):
    playback.write(level(100))
    play(playback, 1200)
    assert not playback.audible


def test_an_end_that_comes_late_is_no_underrun(playback):
    for _ in range(2):
        playback.write(level(100))
        play(playback, 200)
        playback.end()
        play(playback, 10)
        assert not playback.audible
    assert playback.underruns == 0


def uneven_reply(playback):
    """100 ms every 100 ms, but every seventh chunk follows a gap of 180 ms."""
    arrivals = {100 * n + 80 * (n % 7 == 6) for n in range(30)}
    before = playback.underruns
    for now in range(0, 3000, 10):
        if now in arrivals:
            playback.write(level(100))
        playback.pull(BLOCK)
    playback.end()
    play(playback, 500)
    return playback.underruns - before


def test_the_prebuffer_learns_from_uneven_arrival(playback):
    assert [uneven_reply(playback) for _ in range(2)] == [1, 0]


def test_a_short_or_fast_reply_does_not_wait_for_the_prebuffer(playback):
    uneven_reply(playback)
    playback.write(level(20))
    playback.end()
    assert play(playback, 30)[0]
    playback.write(level(600))
    assert play(playback, 10)[0]


def test_the_prebuffer_shrinks_again_after_smooth_replies(playback):
    uneven_reply(playback)
    for _ in range(30):
        playback.write(level(20))
        playback.end()
        play(playback, 40)
    playback.write(level(40))
    assert play(playback, 10)[0]


def test_more_than_the_limit_is_refused(playback):
    assert playback.write(bytes(MAX_QUEUED_SECONDS * 48_000))
    assert not playback.write(level(10))
    play(playback, 20)
    assert playback.write(level(10))


def words(*gaps, seconds=2):
    """A tone with 40 ms of silence from each of these milliseconds."""
    sound = tone(seconds, hertz=100)
    for gap in gaps:
        sound[24 * gap : 24 * (gap + 40)] = 0
    return to_pcm16(sound)


def test_a_pause_fades_out_within_a_block_and_holds(playback, changes):
    playback.write(level(1000))
    before = play(playback, 500)
    playback.pause()
    paused = play(playback, 3000)
    assert not paused[BLOCK:].any() and largest_step(before, paused) < 0.01
    assert (playback.audible, playback.heard) == (True, 24 * 510) and changes == [(True, 0)]


@pytest.mark.parametrize("gap", [620, 700, 800])
def test_a_reply_resumes_between_the_words_before_the_pause(playback, gap):
    playback.write(pcm := words(300, gap, 950))
    playback.end()
    play(playback, 1000)
    playback.duck()
    playback.pause()
    play(playback, 500)
    playback.restore()
    rest = to_pcm16(play(playback, 2000)).strip(b"\0")
    assert rest == pcm[48 * (gap + 40) :].strip(b"\0")


def test_resuming_fades_in_to_full_volume_and_nothing_is_heard_twice(playback):
    playback.write(level(2000))
    playback.end()
    play(playback, 1000)
    playback.duck()
    playback.pause()
    paused = play(playback, 500)
    playback.restore()
    after = play(playback, 150)
    assert largest_step(paused, after) < 0.01 and after[BLOCK:] == pytest.approx(0.5)
    assert playback.heard == 24 * 1010 and playback.holding
    play(playback, 100)
    assert playback.heard > 24 * 1010 and not playback.holding


@pytest.mark.parametrize("ending", ["end", "cut"])
def test_resuming_never_goes_back_into_an_earlier_reply(playback, ending):
    playback.write(to_pcm16(-np.full(24_000, 0.1, np.float32)))
    play(playback, 900)
    getattr(playback, ending)()
    playback.write(level(1000))
    playback.end()
    play(playback, 200)
    playback.pause()
    play(playback, 100)
    playback.restore()
    after = play(playback, 1500)
    assert after.min() == 0 and np.count_nonzero(after) == 24_000


def test_pause_after_pause_goes_back_no_further(playback):
    playback.write(level(2000))
    playback.end()
    play(playback, 1000)
    for _ in range(5):
        playback.pause()
        play(playback, 100)
        playback.restore()
        play(playback, 50)
    assert np.count_nonzero(play(playback, 2000)) <= 24 * 1400


def test_a_pause_just_after_the_last_sample_keeps_the_reply_audible(playback, changes):
    playback.write(level(1000))
    playback.end()
    play(playback, 1000)
    playback.pause()
    assert not play(playback, 2000).any() and playback.audible and playback.holding
    playback.restore()
    assert play(playback, 150).all() and playback.audible and playback.holding
    play(playback, 300)
    assert changes[-1] == (False, 24_000) and not playback.holding


def test_a_pause_after_the_reply_repeats_nothing_and_holds_the_next(playback):
    playback.write(level(500))
    playback.end()
    play(playback, 600)
    playback.pause()
    play(playback, 100)
    playback.restore()
    assert not play(playback, 100).any()
    playback.pause()
    playback.write(pcm := to_pcm16(noise(0.1)))
    playback.end()
    assert not play(playback, 100).any() and not playback.audible
    playback.restore()
    assert to_pcm16(play(playback, 100)) == pcm


def test_sound_that_arrives_during_a_pause_queues_and_is_no_underrun(playback):
    playback.write(level(500))
    play(playback, 520)
    playback.pause()
    play(playback, 1500)
    playback.write(level(500))
    playback.end()
    assert not play(playback, 100).any() and playback.audible
    playback.restore()
    play(playback, 1000)
    assert (playback.heard, playback.underruns) == (24_000, 0)
    playback.write(level(40))
    assert play(playback, 10)[0], "the prebuffer has grown"


@pytest.mark.parametrize("played", [500, 1000])
def test_a_cut_during_a_pause_makes_no_sound_and_frees_the_next_reply(playback, played):
    playback.write(level(1000))
    play(playback, played)
    playback.pause()
    play(playback, 100)
    heard = playback.heard
    playback.cut()
    assert not play(playback, 10).any() and (playback.heard, playback.audible) == (heard, False)
    playback.write(pcm := to_pcm16(noise(0.1)))
    playback.end()
    assert to_pcm16(play(playback, 100)) == pcm


def test_a_cut_while_repeating_fades_out_and_keeps_what_was_heard(playback):
    playback.write(level(2000))
    play(playback, 1000)
    playback.pause()
    play(playback, 100)
    playback.restore()
    before = play(playback, 50)
    playback.cut()
    after = play(playback, 100)
    assert not after[BLOCK:].any() and largest_step(before, after) < 0.01
    assert playback.written == playback.heard == 24 * 1010


@settings(max_examples=150)
@given(
    st.lists(st.integers(1, 30) | st.sampled_from(["duck", "pause", "restore"]), max_size=30),
    st.sampled_from([0, 1, 5]),
    st.sampled_from(["restore", "cut"]),
)
def test_pauses_never_click_however_much_the_speaker_takes_back(actions, kept, last):
    playback, queue, played, heard = Playback(lambda: None), [], [], 0
    ramp = np.minimum(np.arange(24_000) / 1000, 0.5).astype(np.float32)
    playback.write(to_pcm16(np.minimum(ramp, ramp[::-1])))
    playback.end()
    for action in [*actions, last, 160]:
        if isinstance(action, str):
            getattr(playback, action)()
            playback.rewind(len(queue[kept:]))
            del queue[kept:]
            continue
        for _ in range(action):
            while len(queue) < 5:
                queue.append(playback.pull(BLOCK, ahead=BLOCK * (len(queue) + 1)))
            played.append(queue.pop(0))
            assert heard <= playback.heard <= playback.written
            heard = playback.heard
    assert largest_step(*played) < 0.01 and playback.underruns == 0
    assert heard == playback.written and not (playback.audible or playback.holding)
    assert last == "cut" or heard == 24_000


ACTIONS = st.integers(1, 3000) | st.sampled_from(["end", "cut", "duck", "restore", "wait"])


@settings(max_examples=150)
@given(st.lists(ACTIONS, max_size=40))
def test_pulling_ahead_and_rewinding_keeps_positions_true(actions):
    playback, queue, played, heard = Playback(lambda: None), [], [], 0
    for action in [*actions, "end", *["wait"] * 520]:
        if action == "cut":
            playback.cut()
            assert playback.written == playback.heard == heard and not playback.audible
        elif isinstance(action, int):
            playback.write(b"\0\x40" * action)
        elif action != "wait":
            getattr(playback, action)()
        if action != "wait":
            playback.rewind(len(queue))
            queue.clear()
        while len(queue) < 5:
            queue.append(playback.pull(BLOCK, ahead=BLOCK * (len(queue) + 1)))
        played.append(queue.pop(0))
        assert heard <= playback.heard <= playback.written
        heard = playback.heard
    sound = np.concatenate(played)
    assert heard == playback.written and not playback.audible
    assert sound.min() >= 0 and sound.max() <= 0.5
    # A gap's fade ends on a zero; a cut's, and the speaker's latency, go uncounted.
    assert -len(actions) <= np.count_nonzero(sound) - heard <= 4 * BLOCK * actions.count("cut")
