from antiphon.live.core.heard_text import HeardText

SECOND = 24_000
TEXT = "one two three four five six seven eight nine ten " * 3


def hearing_of(*steps, whole=True):
    hearing, position = HeardText(), 0
    for step in steps:
        if isinstance(step, str):
            hearing.add_text(step)
        else:
            hearing.add_audio(position, step * SECOND)
            position += step * SECOND
    hearing.end_audio(whole=whole)
    return hearing


def test_text_that_came_all_at_once_is_spread_over_the_audio():
    for hearing in (hearing_of(TEXT, 9), hearing_of(9, TEXT)):
        assert hearing.text_at(3 * SECOND) == TEXT[:48]


def test_pieces_that_came_with_their_audio_keep_their_places():
    hearing = hearing_of("A slow start. ", 2, "Then a much quicker second part follows it.", 2)
    assert hearing.text_at(2 * SECOND) == "A slow start."


def test_text_far_ahead_of_unfinished_audio_is_heard_at_the_pace_of_speech():
    assert hearing_of(TEXT, 1, whole=False).text_at(SECOND) == "one two three four"


def test_nothing_is_heard_before_the_audio_and_everything_after_it():
    assert hearing_of(TEXT, 9).text_at(0) == ""
    assert hearing_of(TEXT, 9).text_at(9 * SECOND) == TEXT


def test_a_script_without_spaces_is_cut_between_characters():
    assert hearing_of("今日は晴れです", 2).text_at(SECOND) == "今日は晴"
