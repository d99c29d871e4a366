"""What follows from each verdict, and from its coming late or never."""

import math
from itertools import pairwise

import numpy as np
import pytest

from antiphon.vad import Words
from antiphon.vad.cues import Duck, Notice, Pause, Restore, SpeechEnd, SpeechStart
from antiphon.vad.questions import Ending, HaveTheyFinished, WhatWasThat
from support.judge import says
from support.listening import Call
from support.room import noise, place
from support.speech import RATE, pcm, speech

YES, SENTENCE = speech("yes"), speech("interruption")
TAKEN = [Duck, Pause, SpeechStart, SpeechEnd]


def judged(judge, *, settings=None, **situation):
    return Call(echo_cancellation=False, **settings or {}).judged_by(judge, **situation)


def over_a_reply(judge, *sounds, seconds=6, **options):
    return judged(judge, **options).hear(place(seconds, *sounds), speaking=True)


def whisper(seconds=0.3):
    return noise(seconds, -25) * np.hanning(round(seconds * RATE)).astype(np.float32)


class TestASoundOverAReply:
    @pytest.mark.parametrize("meaning", ["backchannel", "noise"])
    def test_a_harmless_one_pauses_it_and_nothing_is_sent(self, meaning):
        call = over_a_reply(says(meaning), (1, YES))
        assert call.kinds == [Duck, Pause, Restore]
        assert call.first(Pause)[0] < 1.35
        assert call.first(Restore)[1].reason == meaning
        assert call.first(Restore)[0] < 1 + len(YES) / RATE + 0.3
        assert call.sent == b""

    @pytest.mark.parametrize("after", [0, 0.3, 0.9])
    def test_words_reach_the_model_whole_however_long_the_verdict_took(self, after):
        call = over_a_reply(says("words"), (1, SENTENCE), after=after)
        assert call.kinds == TAKEN
        assert pcm(SENTENCE) in call.sent
        assert call.first(SpeechStart)[0] < 2.1 + after

    @pytest.mark.parametrize("options", [{"after": math.inf}, {}])
    def test_a_verdict_that_is_late_or_fails_means_interrupt(self, options):
        call = over_a_reply(lambda question: None, (1, YES), **options)
        assert call.kinds == TAKEN
        assert pcm(YES) in call.sent
        assert call.first(SpeechStart)[0] < 2.8

    @pytest.mark.parametrize(("meaning", "kinds"), [("backchannel", TAKEN), ("noise", [Restore])])
    def test_a_backchannel_is_an_answer_when_one_is_expected(self, meaning, kinds):
        call = over_a_reply(says(meaning), (1, YES), answer_expected=True)
        assert call.kinds[-len(kinds) :] == kinds

    def test_a_verdict_on_the_beginning_does_not_dismiss_the_rest(self):
        call = over_a_reply(says("backchannel", "words"), (1, SENTENCE))
        assert call.kinds == TAKEN
        assert pcm(SENTENCE) in call.sent

    def test_nor_does_one_that_arrives_after_the_user_has_gone_on(self):
        gap = 1.3 + len(YES) / RATE
        call = over_a_reply(says("backchannel", "words"), (1, YES), (gap, SENTENCE), after=0.4)
        assert call.kinds == TAKEN
        assert pcm(YES) in call.sent and pcm(SENTENCE) in call.sent

    @pytest.mark.parametrize(("gap", "one_turn"), [(0.45, True), (1.5, False)])
    def test_a_dismissed_yes_is_sent_with_words_that_follow_in_the_same_breath(self, gap, one_turn):
        sounds = (1, YES), (1 + len(YES) / RATE + gap, SENTENCE)
        call = over_a_reply(says("backchannel", "words"), *sounds, seconds=8)
        assert call.kinds == [Duck, Pause, Restore, *TAKEN]
        assert (pcm(YES) in call.sent) == one_turn

    def test_a_noise_that_goes_on_holds_the_reply_once_and_briefly(self):
        babble = [(1 + 0.7 * n, SENTENCE) for n in range(8)]
        call = over_a_reply(says("noise"), *babble, seconds=12)
        assert call.kinds.count(Pause) == 1 and SpeechStart not in call.kinds
        assert call.first(Restore)[0] - call.first(Pause)[0] < 2.7
        assert call.kinds[-1] is Restore

    @pytest.mark.parametrize("harmless", range(1, 9))
    def test_a_command_anywhere_in_such_a_noise_is_still_judged(self, harmless):
        judge = says(*["noise"] * harmless, "command")
        call = over_a_reply(judge, (1, speech("reply")[: 9 * RATE]), seconds=12, after=0.3)
        assert SpeechStart in call.kinds
        heard = [(at - len(question.pcm) / (2 * RATE), at) for at, question in call.asked]
        assert all(start < end for (_, end), (start, _) in pairwise(heard))

    def test_a_third_noise_in_a_row_only_ducks_and_words_still_interrupt(self):
        sounds = (1, YES), (2.5, YES), (4, SENTENCE)
        call = over_a_reply(says("noise", "noise", "words"), *sounds, seconds=8)
        assert call.kinds == [*[Duck, Pause, Restore] * 2, Duck, SpeechStart, SpeechEnd]

    def test_a_question_that_is_asked_during_a_noise_makes_the_next_yes_an_answer(self):
        call = over_a_reply(says("backchannel"), (1, whisper()), seconds=1.8, after=0.5)
        assert call.listener.question
        call.situation.answer_expected = True
        call.hear(place(3, (0, YES)), speaking=False)
        assert pcm(YES) in call.sent

    @pytest.mark.parametrize(
        ("meaning", "kinds"),
        [("command", [SpeechStart, SpeechEnd]), ("words", [Restore]), (None, [Restore])],
    )
    def test_one_with_no_voice_in_it_interrupts_only_as_a_command(self, meaning, kinds):
        assert over_a_reply(says(meaning), (1, whisper())).kinds == [Duck, *kinds]

    def test_a_stopped_microphone_gives_an_unjudged_voice_the_turn(self):
        call = over_a_reply(says("backchannel"), (1, YES), seconds=1.5, after=math.inf)
        (start,) = call.listener.conclude()
        assert pcm(YES[: RATE // 3]) in start.pcm
        assert call.listener.conclude() == []

    def test_a_verdict_on_an_abandoned_sound_does_nothing(self):
        call = over_a_reply(says("words"), (1, YES), seconds=2, after=math.inf)
        question = call.listener.question
        call.listener.abandon()
        assert question and call.listener.answer(question, "words") == []

    def test_with_barge_in_off_the_judge_is_not_asked(self):
        call = over_a_reply(says("command"), (1, YES), settings={"barge_in": False})
        assert call.kinds == call.asked == []


class TestLanguages:
    GERMAN = Words(language="de", backchannels=["ja", "genau"])

    @pytest.mark.parametrize("language", ["de-DE", "sw", "Klingon"])
    def test_in_one_without_lists_any_voice_interrupts_at_once(self, language):
        call = over_a_reply(says("backchannel"), (1, YES), language=language)
        assert call.kinds == [Duck, SpeechStart, SpeechEnd]
        assert not any(isinstance(question, WhatWasThat) for _, question in call.asked)

    @pytest.mark.parametrize(("language", "lists"), [("de-AT", "de"), ("EN_gb", "en")])
    def test_the_judge_gets_the_lists_of_the_agents(self, language, lists):
        options = {"language": language, "settings": {"words": [self.GERMAN]}}
        call = over_a_reply(says("backchannel"), (1, YES), **options)
        assert [question.words.language for _, question in call.asked] == [lists]

    @pytest.mark.parametrize(
        ("language", "asked"), [("ja-JP", [(False, True)]), ("sv", [(True, False)]), ("sw", [])]
    )
    def test_an_ending_is_judged_by_what_is_known_of_the_language(self, language, asked):
        settings = {"words": [Words(language="sv", unfinished=["och"])]}
        call = judged(says(), language=language, settings=settings).hear(place(3, (1, YES)))
        assert [(bool(question.words), question.by_tune) for _, question in call.asked] == asked
        assert call.kinds == [SpeechStart, SpeechEnd]


class TestTheEndOfATurn:
    @pytest.mark.parametrize(
        ("ending", "settings", "after", "silence"),
        [
            (Ending(0.95), {}, 0.1, 0.6),
            (Ending(0.7), {}, 0.1, 0.93),
            (Ending(0.1), {}, 0.1, 1.25),
            (Ending(0.95, dangling=True), {}, 0.1, 2.0),
            (Ending(0.95), {}, 0.55, 0.76),
            (Ending(0.1), {}, 0.55, 1.25),
            (Ending(0.1), {}, math.inf, 0.91),
            (None, {}, 0.1, 0.6),
            (Ending(0.1), {"silence": 1.5}, 0.1, 1.5),
            (Ending(0.1), {"silence": 1.5, "unsure_silence": 2.5}, 1.0, 2.5),
            (Ending(0.1, dangling=True), {"unfinished_silence": 3}, 0.1, 3.0),
        ],
    )
    def test_the_verdict_sets_the_silence_that_ends_it(self, ending, settings, after, silence):
        call = judged(says(ending=ending), settings=settings, after=after).hear(place(5, (1, YES)))
        assert call.kinds == [SpeechStart, SpeechEnd]
        assert call.first(SpeechEnd)[1].silence == pytest.approx(silence, abs=0.03)

    def test_each_pause_is_judged_afresh_on_all_that_was_said(self):
        verdicts = iter([Ending(0.1), Ending(1.0)])
        mic = place(5, (1, YES), (2 + len(YES) / RATE, speech("stop")))
        call = judged(lambda question: next(verdicts)).hear(mic)
        assert call.kinds == [SpeechStart, SpeechEnd]
        assert call.first(SpeechEnd)[1].silence == pytest.approx(0.6, abs=0.02)
        question = call.asked[-1][1]
        assert isinstance(question, HaveTheyFinished) and pcm(YES) in question.pcm

    def test_the_greatest_length_holds_whatever_the_verdict(self):
        judge = says(ending=Ending(0, dangling=True))
        call = judged(judge, settings={"max_utterance": 2}).hear(place(5, (1, YES)))
        assert call.kinds == [SpeechStart, Notice, SpeechEnd]
        assert len(call.sent) <= 2 * 2 * RATE
