"""The right words from the default model, as a file and as a stream."""

import json

import numpy as np

from tachy.audio import SAMPLE_CLIP_TEXT, SAMPLE_RATE, read_audio, sample_clip_path
from tachy.live.results import join_results
from tachy.text.wer import normalized_words


def listed(folder, name):
    lines = map(json.loads, (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
    return next(line for line in lines if line["audio_filepath"] == name)


def test_the_sample_clip_has_its_words_capitals_and_punctuation(recognizer):
    assert recognizer.transcribe(sample_clip_path()).text == SAMPLE_CLIP_TEXT


def test_a_batch_of_real_voices_in_three_languages(recognizer, shared):
    clips = {
        "sample/1272-128104-0008.flac": "as for etchings they are of two kinds british and foreign",
        "multilingual/common_voice_de_18415389.mp3": "dieses fahrrad gehört nicht mir",
        "multilingual/common_voice_es_18395098.mp3": "de invierno no quiero saber nada",
    }
    transcripts = recognizer.transcribe_many(shared / "speech" / name for name in clips)
    assert [" ".join(normalized_words(t.text, "basic")) for t in transcripts] == list(clips.values())


def test_word_times_are_those_of_a_forced_alignment(recognizer, shared):
    folder = shared / "speech/timed-words"
    aligned = listed(folder, "LJ001-0004.flac")["words"]
    words = recognizer.transcribe(folder / "LJ001-0004.flac").words
    assert [word.word.strip(".,").lower() for word in words] == [word["word"] for word in aligned]
    times = [(word.start, word.end) for word in words]
    errors = np.abs(np.subtract(times, [(word["start"], word["end"]) for word in aligned]))
    assert np.median(errors) < 0.1 and errors.max() < 0.5


def test_a_stream_has_the_words_of_the_sample_clip(recognizer):
    samples, results = read_audio(sample_clip_path()), []
    with recognizer.stream() as stream:
        for start in range(0, len(samples), SAMPLE_RATE // 10):
            stream.feed(samples[start : start + SAMPLE_RATE // 10])
            results += stream.poll()
        stream.finish()
        results += stream
    assert normalized_words(join_results(results).text) == normalized_words(SAMPLE_CLIP_TEXT)
