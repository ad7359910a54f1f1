"""Speech that a model skips or misspells at first, on back ends that have the default model's habits."""

import numpy as np
import pytest

from support.tones import COUNT, FRAME, RATE, SYLLABLE, ToneBackend, hush, speak, tone, tone_recognizer
from tachy import ModelError, Word
from tachy.audio import read_audio, sample_clip_path
from tachy.audio.cutting import Piece
from tachy.audio.speech_likeness import is_speech_like
from tachy.pipeline.repeats import without_runaways
from tachy.recordings.second_hearing import review
from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.cpu.backend import FinishedStep

SPEECH = read_audio(sample_clip_path())
STOP = 3 * COUNT


def phrase(seconds, seed):
    return speak(seconds, seed, pause_every=1, pause=0.16)


def tokens(ids, frames, confidence=0.99):
    ids, frames = np.int32(ids), np.int32(frames)
    return Tokens(ids, frames, np.ones_like(frames), np.full(len(ids), np.log(confidence), np.float32))


class Skipping(ToneBackend):
    """Writes nothing for a clip that starts inside speech, and nothing after a second's pause."""

    def _tokens(self, pitches):
        heard = super()._tokens(pitches)
        pauses = np.flatnonzero(np.diff(heard.frames) > RATE // FRAME)
        count = 0 if pitches[0] >= 0 else pauses[0] + 1 if len(pauses) else len(heard.ids)
        return Tokens(*(column[:count] for column in heard))


class Scripted(ToneBackend):
    """Gives its answers in turn, and then no tokens."""

    def __init__(self, *answers, max_clip_seconds=10):
        super().__init__(max_clip_seconds)
        self.answers = iter(answers)

    def step(self, clips):
        self.clips += clips
        return FinishedStep([next(self.answers, NO_TOKENS) for _ in clips])


def transcribe(backend, audio, **options):
    with tone_recognizer(backend) as recognizer:
        return recognizer.transcribe(audio, **options)


def test_a_clip_that_came_back_empty_is_heard_again_on_every_route():
    speech = phrase(4, 0)
    with tone_recognizer(Skipping()) as recognizer:
        assert recognizer.transcribe(speech.samples, second_hearings=False).text == ""
        transcripts = [
            recognizer.transcribe(speech.samples),
            recognizer.transcribe(speech.samples.astype(np.float64)),
            recognizer.submit(speech.samples).result(),
            *recognizer.transcribe_many([speech.samples] * 2),
            *recognizer.transcribe(np.stack([speech.samples] * 2, axis=1), channels="separate").channels,
        ]
    for transcript in transcripts:
        assert (transcript.text, transcript.warnings) == (speech.text, ())
        assert [word.start for word in transcript.words] == pytest.approx(speech.starts, abs=0.045)


@pytest.mark.parametrize("max_clip_seconds", [5, 10, 40])
def test_speech_after_long_pauses_comes_once_and_in_order(max_clip_seconds):
    generator = np.random.default_rng(max_clip_seconds)
    phrases = [phrase(generator.uniform(3, 7), seed) for seed in range(30)]
    audio = np.concatenate([x for one in phrases for x in (hush(generator.uniform(1.2, 5)), one.samples)])
    expected = " ".join(one.text for one in phrases)
    with tone_recognizer(Skipping(max_clip_seconds)) as recognizer:
        reports = []
        transcript = recognizer.submit(audio, on_words=reports.append).result()
        one_pass = recognizer.transcribe(audio, second_hearings=False)
        assert recognizer.transcribe(audio) == transcript
    assert transcript.text == expected
    assert max_clip_seconds < 40 or len(one_pass.text) < 0.8 * len(expected)
    assert [word for report in reports for word in report] == transcript.words
    times = [time for word in transcript.words for time in (word.start, word.end)]
    assert times == sorted(times)


def test_pauses_and_steady_noise_are_not_heard_again():
    first, second, backend = phrase(2, 0), phrase(2, 1), ToneBackend()
    audio = np.concatenate([first.samples, hush(2), second.samples, hush(3) * 200])
    assert transcribe(backend, audio).text == f"{first.text} {second.text}"
    assert len(backend.clips) == 1


def test_speech_that_never_gets_words_is_named_in_a_warning():
    audio = np.concatenate([hush(3), SPEECH[RATE : 4 * RATE], hush(2)])
    (warning,) = transcribe(Scripted(), audio).warnings
    start, end = map(float, warning.rpartition(" at ")[2].removesuffix(" s.").split(" to "))
    assert "missing" in warning and (start, end) == pytest.approx((3, 6), abs=0.35)
    (warning,) = transcribe(Scripted(), np.stack([0 * audio, audio], axis=1), channels="separate").warnings
    assert "channel 1" in warning
    assert transcribe(Scripted(), audio, second_hearings=False).warnings == ()


@pytest.mark.parametrize(
    ("word", "seconds", "warned"),
    [("so", 2.1, True), ("Um,", 2.1, False), ("so", 1.1, False), ("um", 3.5, True)],
)
def test_a_drawn_out_hesitation_or_a_murmur_is_no_missing_speech(word, seconds, warned):
    audio = np.concatenate([SPEECH[RATE : round((1.2 + seconds) * RATE)], hush(2)])
    steps = review(Piece(0, audio), [Word(word, 0, 0.2, 1)], 40 * RATE)
    with pytest.raises(StopIteration) as end:
        clips = next(steps)
        while True:
            clips = steps.send([[] for _ in clips])
    assert bool(end.value.value.wordless_speech) == warned


def test_the_warning_stays_short_for_a_long_recording():
    audio = np.tile(np.concatenate([SPEECH[RATE : 3 * RATE], hush(9)]), 30)
    (warning,) = transcribe(Scripted(), audio).warnings
    assert warning.count(" s,") == 19 and "and 10 more" in warning


@pytest.mark.parametrize("max_clip_seconds", [1.28, 5.3])
def test_second_hearings_fit_the_longest_clip(max_clip_seconds):
    backend = Scripted(max_clip_seconds=max_clip_seconds)
    assert transcribe(backend, SPEECH).text == ""
    assert sum(len(clip.samples) for clip in backend.clips) > 2 * len(SPEECH)


@pytest.mark.parametrize(("hertz", "spoken"), [(140, True), (300, True), (600, False)])
def test_a_cry_is_too_shrill_to_be_speech(hertz, spoken):
    time = np.arange(3 * RATE) / RATE
    phase = 2 * np.pi * np.cumsum(hertz * (1 + 0.15 * np.sin(2 * np.pi * 2.3 * time))) / RATE
    formant = 1500 + 1100 * np.sin(2 * np.pi * 1.7 * time)
    vowels = sum(
        np.sin(n * phase) * (0.05 + np.exp(-(((n * hertz - formant) / 500) ** 2))) / n
        for n in range(1, 4000 // hertz)
    )
    assert is_speech_like(np.float32(vowels * np.sin(2 * np.pi * 2 * time) ** 2)) == spoken


def test_only_speech_is_like_speech():
    time = np.arange(3 * RATE) / RATE
    noise = np.random.default_rng(0).standard_normal(len(time))
    beats = np.sin(2 * np.pi * 3 * time) > 0
    chord = sum(np.sin(2 * np.pi * hertz * time) for hertz in (220, 277, 330))
    notes = np.repeat([200, 330, 250, 390, 150, 290], RATE // 2)
    tune = sum(np.sin(2 * np.pi * n * notes * time) for n in (1, 2, 3)) * np.exp(-8 * (time % 0.5))
    for sound in (noise, noise * beats, chord, tune, 0 * time):
        assert not is_speech_like(sound.astype(np.float32))
    for gain in (1, 0.001):
        assert is_speech_like(SPEECH[RATE : 4 * RATE] * np.float32(gain))


@pytest.mark.parametrize(
    ("ids", "confidence", "kept"),
    [
        ([0], 0.95, True),
        ([0], 0.8, False),
        ([0, 1, 2], 0.8, True),
        ([0, 1, 2], 0.65, False),
        ([0, 1, 2, 3, 4, 5], 0.65, True),
        ([0, 1, 2, 3, 4, 5], 0.5, False),
        ([0, 1, 2] * 4, 0.8, False),
    ],
)
def test_the_fewer_words_a_second_hearing_has_the_surer_they_must_be(ids, confidence, kept):
    answer = tokens(ids, 20 + 8 * np.arange(len(ids)), confidence)
    assert len(transcribe(Scripted(NO_TOKENS, answer), SPEECH).words) == (len(ids) if kept else 0)


@pytest.mark.parametrize(("confidence", "text"), [(0.95, "hu ka le."), (0.7, "ba de fi.")])
def test_a_doubtful_sentence_is_replaced_only_by_a_sure_one(confidence, text):
    first = tokens([0, 1, 2, STOP, 7, 8, 9, 7], [5, 25, 45, 46, 65, 85, 105, 125])
    first.spans[:] = 12
    first.log_probs[:3] = np.log(0.4)
    alone = tokens([4, 5, 6, STOP], [17, 37, 57, 58], confidence)
    words = transcribe(Scripted(first, alone), SPEECH).text.replace(",", ".")
    assert words == f"{text} mi no pu mi"


class Distracted(ToneBackend):
    """In a clip of over 4 s it takes "pu" for "no", and knows it. In a shorter one it has this confidence."""

    def __init__(self, max_clip_seconds, confidence):
        super().__init__(max_clip_seconds)
        self.confidence = confidence

    def _tokens(self, pitches):
        heard = super()._tokens(pitches)
        hard, long = heard.ids == 2 * COUNT - 1, len(pitches) * FRAME > 4 * RATE
        heard.ids[hard] -= long
        heard.log_probs[hard] = np.log(0.6 if long else self.confidence)
        return heard


@pytest.mark.parametrize(
    ("max_clip_seconds", "confidence", "mended"), [(30, 0.9, True), (30, 0.5, False), (60, 0.9, False)]
)
def test_an_unsure_sentence_of_a_cut_recording_is_heard_alone(max_clip_seconds, confidence, mended):
    def sentence(last):
        spoken = [0, 11, 1, 12, 2, 13, 3, 14, last]
        return [*(tone(token, SYLLABLE / RATE) for token in spoken), hush(1.12)]

    audio = np.concatenate((sentence(15) + sentence(15) + sentence(19)) * 6)
    backend = Distracted(max_clip_seconds, confidence)
    with tone_recognizer(backend) as recognizer:
        text = recognizer.transcribe(audio).text
    plain = "bade defi figo gohuka "
    assert text == (f"{plain}{plain}bade defi figo gohu{'pu' if mended else 'no'} " * 6).strip()
    assert sum(len(clip.samples) for clip in backend.clips) < 1.5 * len(audio)


@pytest.mark.parametrize(("confidence", "gain", "text"), [(0.2, 1, ""), (0.9, 1, "ba"), (0.2, 1000, "ba")])
def test_a_doubtful_word_for_room_tone_is_dropped(confidence, gain, text):
    room = np.concatenate([hush(0.8), hush(0.09) * 10]) * gain
    assert transcribe(Scripted(tokens([0], [3], confidence)), room).text == text


@pytest.mark.parametrize(
    ("emitted", "kept"),
    [
        ("ab ab ababababab ab c", "abababc"),
        ("ab a bababababa b c", "ababc"),
        ("c ababababab d", "cabd"),
        ("a a aaaaaaaaaa a a", "aaaa"),
        ("abc abcabcabca bc d", "abcabcd"),
        ("d cdaaaaaaaa b", "dcdab"),
        ("a a a a a a a a a a a a a a", "a" * 14),
        ("ab abababab ab", "ab" * 6),
        ("abcdefghij", "abcdefghij"),
        ("", ""),
    ],
)
def test_loops_on_one_frame_go_and_real_repeats_stay(emitted, kept):
    """Each letter is a token, and each space a step to the next frame."""
    placed = [(ord(letter), frame) for frame, group in enumerate(emitted.split()) for letter in group]
    result = without_runaways(tokens([id for id, _ in placed], [frame for _, frame in placed]), 10)
    assert "".join(map(chr, result.ids)) == kept


def test_a_runaway_is_taken_out_of_the_transcript():
    looping = tokens([3] * 13, [2, 8] + [12] * 10 + [16])
    audio = SPEECH[RATE : 2 * RATE]
    assert transcribe(Scripted(looping), audio).text == "go go go"
    assert len(transcribe(Scripted(looping), audio, second_hearings=False).words) == 13


class Erratic(ToneBackend):
    """Writes tokens at random, whatever it hears, in bursts with long gaps between them."""

    def step(self, clips):
        return FinishedStep([self._made_up(len(clip.samples)) for clip in clips])

    def _made_up(self, length):
        generator = np.random.default_rng(length)
        frames = np.cumsum(generator.choice([0, 2, 8, 70], 80, p=[0.2, 0.4, 0.33, 0.07]))
        frames = frames[frames <= length // FRAME]
        made = tokens(generator.choice([0, 1, 2, 10, 20, 21, STOP], len(frames)), frames)
        made.spans[:-1] = np.minimum(np.diff(frames), 4)
        made.log_probs[:] = np.log(np.where(frames // 30 % 4, 0.95, generator.uniform(0.2, 1)))
        return made


@pytest.mark.parametrize("max_clip_seconds", [1.28, 6, 20])
def test_whatever_the_hearings_say_words_stay_in_order_and_inside_the_recording(max_clip_seconds):
    with tone_recognizer(Erratic(max_clip_seconds)) as recognizer:
        for seed in range(4):
            generator = np.random.default_rng(seed)
            parts = [
                (SPEECH[: generator.integers(len(SPEECH))], hush(generator.uniform(0, 2))) for _ in range(12)
            ]
            transcript = recognizer.transcribe(np.concatenate([part for pair in parts for part in pair]))
            times = [0, *(time for word in transcript.words for time in word[1:3]), transcript.duration]
            assert len(times) > 20 and times == sorted(times)


OVERFLOW = ModelError("The model's numbers overflowed.")


def test_a_second_hearing_that_overflows_gives_way_to_the_next():
    assert transcribe(Scripted(NO_TOKENS, OVERFLOW, tokens([0, 1], [30, 40])), SPEECH).text == "ba de"


@pytest.mark.parametrize("again", [False, True])
def test_a_piece_that_overflows_is_heard_once_more_from_a_little_later(again):
    audio = np.concatenate([np.zeros(RATE, np.float32), phrase(1, 0).samples])
    backend = Scripted(OVERFLOW, tokens([0, 1], [0, 20]))
    assert transcribe(backend, audio, second_hearings=again).words[0][:2] == ("ba", 1.03)
    assert len(backend.clips[0].samples) - len(backend.clips[1].samples) == 480
    with pytest.raises(ModelError, match="overflowed"):
        transcribe(Scripted(OVERFLOW, OVERFLOW), audio, second_hearings=again)
