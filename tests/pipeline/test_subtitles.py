"""Segments and subtitles."""

import re
import sys
from itertools import accumulate

import numpy as np
import pytest

from tachy import Transcript, Word, to_srt, to_vtt
from tachy.text.transcript import combine_channels, join_words


def timed(text, start=0.0, pace=0.3, channel=None):
    return [
        Word(word, start + index * pace, start + (index + 1) * pace, 1.0, channel)
        for index, word in enumerate(text.split())
    ]


def transcript(words, duration=None):
    return Transcript(join_words(words), words, duration or words[-1].end + 5)


def cues(subtitles):
    def ms(clock):
        hours, minutes, seconds, rest = map(int, re.split("[:,.]", clock))
        return ((hours * 60 + minutes) * 60 + seconds) * 1000 + rest

    found = re.findall(r"(\S+) --> (\S+)\n(.+?)\n\n", subtitles, re.DOTALL)
    return [(ms(start), ms(end), text.split("\n")) for start, end, text in found]


def test_segments_break_at_sentences_and_pauses():
    words = timed('Dr. J. Smith left. "Why?" he asked') + timed("and waited", start=2.7)
    texts = [segment.text for segment in transcript(words).segments]
    assert texts == ["Dr. J. Smith left.", '"Why?"', "he asked", "and waited"]


def test_an_ordinal_ends_no_segment():
    words = timed("Am 3. Mai waren es 20. Dann 2.5. Vyšlo 3. května.")
    texts = [segment.text for segment in transcript(words).segments]
    assert texts == ["Am 3. Mai waren es 20.", "Dann 2.5.", "Vyšlo 3. května."]


def test_a_closing_mark_set_off_by_a_space_stays_with_its_sentence():
    words = timed("« Tu viens ? » Il dit « oui » puis partit.")
    texts = [segment.text for segment in transcript(words).segments]
    assert texts == ["« Tu viens ? »", "Il dit « oui » puis partit."]


def test_endless_speech_is_segmented_too():
    words = timed("on " * 1000)
    segments = transcript(words).segments
    assert max(segment.end - segment.start for segment in segments) <= 30
    assert min(segment.end - segment.start for segment in segments[:-1]) > 5
    assert [word for segment in segments for word in segment.words] == words


def test_the_two_formats():
    said = transcript(timed("Hello there.", start=3661.5, pace=0.75))
    assert to_srt(said) == "1\n01:01:01,500 --> 01:01:03,000\nHello there.\n\n"
    assert to_vtt(said) == "WEBVTT\n\n01:01:01.500 --> 01:01:03.000\nHello there.\n\n"
    assert (to_srt(Transcript("", [], 0)), to_vtt(Transcript("", [], 0))) == ("", "WEBVTT\n\n")


@pytest.mark.parametrize("write", [to_srt, to_vtt])
def test_cues_are_readable_in_order_and_complete(write):
    generator = np.random.default_rng(0)
    for _ in range(30):
        words, time = [], 0.0
        for _ in range(80):
            letters = generator.choice([1, 3, 6, 12, 41, 100], p=[0.2, 0.3, 0.3, 0.16, 0.02, 0.02])
            length = generator.choice([0, 0.2, 0.5, 9], p=[0.1, 0.5, 0.38, 0.02])
            words.append(
                Word("x" * letters + generator.choice(["", "."], p=[0.9, 0.1]), time, time + length, 1)
            )
            time += length + generator.choice([0, 0.4, 3], p=[0.7, 0.25, 0.05])
        found = cues(write(transcript(words)))
        previous_end = 0
        for start, end, lines in found:
            assert previous_end <= start < end <= start + 7000
            assert len(lines) <= 2 and all(0 < len(line) <= 42 for line in lines)
            previous_end = end
        written = "".join("".join(lines) for *_, lines in found)
        assert written.replace(" ", "") == "".join(word.word for word in words)


def test_no_word_is_left_alone_in_a_last_cue():
    lengths = [len(" ".join(lines).split()) for *_, lines in cues(to_srt(transcript(timed("word " * 17))))]
    assert sorted(lengths) == [8, 9]


def lines_of(words):
    return [lines for *_, lines in cues(to_srt(transcript(words)))]


def test_cues_and_lines_break_at_clauses():
    text = (
        "The ferry leaves the harbour at dawn, and it reaches the northern islands before noon, "
        "unless the wind turns against it."
    )
    assert lines_of(timed(text)) == [
        ["The ferry leaves the harbour at dawn,"],
        ["and it reaches the northern islands", "before noon,"],
        ["unless the wind turns against it."],
    ]


# Words joined by _ must stay on one line.
UNPUNCTUATED = {
    "en": "the_rent of_the_windmill rose by_three_point_five_percent to_two_hundred_and_ten_dollars a_week",
    "figures": "we paid Dr._Lee about_2.5_million_dollars for_a_share of_the_mine on_3_May",
    "de": "die_Miete für_das_Haus an_der_Brücke stieg am_3._Mai um_drei_Komma_fünf_Prozent",
    "es": "el_alquiler de_la_casa subió en_un_año a_treinta_y_cinco_mil_euros para_los_vecinos",
    "fr": "le_loyer de_la_maison monte à_deux_mille_quatre_cents_euros pour_les_voisins du_quartier",
    "it": "il_prezzo della_casa sul_fiume sale a_due_milioni di_euro per_i_vicini",
    "pt": "o_preço da_casa subiu para_vinte_e_cinco_mil_reais em_um_ano com_a_crise",
    "nl": "de_huur van_het_huis aan_de_gracht steeg met_drie_komma_vijf_procent in_een_jaar",
    "pl": "cena za_dom nad_rzeką wzrosła do_stu o_dwadzieścia_pięć_procent w_maju",
    "ru": "цена на_дом возле реки выросла на_двадцать_пять_процентов за_год для_всех",
}


@pytest.mark.parametrize("text", UNPUNCTUATED.values(), ids=UNPUNCTUATED)
def test_no_line_ends_on_an_article_or_a_preposition_or_inside_a_number(text):
    for shift in range(1, 42, 2):
        phrases = ["x" * shift, *text.split() * 3]
        allowed = set(accumulate(phrase.count("_") + 1 for phrase in phrases))
        lines = [line for cue in lines_of(timed(" ".join(phrases).replace("_", " "))) for line in cue]
        assert set(accumulate(len(line.split()) for line in lines)) <= allowed, lines


def test_a_cue_ends_at_a_hesitation_unless_that_parts_a_phrase():
    assert lines_of(timed("we left early") + timed("nobody minded", start=1.8)) == [
        ["we left early"],
        ["nobody minded"],
    ]
    assert lines_of(timed("We paid a small fortune, mostly for the") + timed("roof.", start=3.3)) == [
        ["We paid a small fortune,", "mostly for the roof."]
    ]
    assert len(lines_of(timed("mostly for the") + timed("roof.", start=4))) == 2


def test_no_line_parts_a_mark_from_its_word():
    for shift in range(1, 42):
        lines = lines_of(timed("x" * shift + " dit « viens » puis « reste » ; " * 6))
        assert not [line for cue in lines for line in cue if line[0] in "»;" or line[-1] == "«"]


def test_text_is_never_taken_for_markup():
    said = transcript(timed("<b>a&b {\\an8} -->"))
    assert "&lt;b&gt;a&amp;b {\\an8} --&gt;" in to_vtt(said)
    assert not re.search("[<>{}]", to_srt(said).split("\n")[2])


@pytest.mark.parametrize("write", [to_srt, to_vtt])
def test_control_characters_do_not_pass(write):
    texts = ["\x1b[31mred\x00", "\x07", "a\u202eb\x9b", "two\n\nlines\ud800", "می\u200cرود", "中 文"]
    words = [Word(text, place / 4, (place + 1) / 4, 1) for place, text in enumerate(texts)]
    ((*_, lines),) = cues(write(transcript(words)))
    assert lines == ["[31mred ab two lines می\u200cرود 中文"]


def said(text, speaker, start):
    return [word._replace(speaker=speaker) for word in timed(text, start)]


def test_a_cue_names_its_speaker_and_never_has_two():
    talk = transcript(said("and then we", 0, 0) + said("no", 1, 0.9) + said("left " * 12, 0, 1.2))
    assert [lines for *_, lines in cues(to_srt(talk))][:2] == [
        ["[Speaker 0] and then we"],
        ["[Speaker 1] no"],
    ]
    assert [lines[0][:13] for *_, lines in cues(to_vtt(talk))] == [f"<v Speaker {n}>" for n in (0, 1, 0)]
    assert max(len(line) for *_, lines in cues(to_srt(talk)) for line in lines) <= 42


def test_a_given_name_stays_text_however_long():
    talk = transcript(said("Yes.", 0, 0) + said("No.", 1, 1) + said("Well.", 2, 2))
    names = {0: "<b>A&B\n\n--> \x1b{x}", 1: "n" * 100, 2: " "}
    assert [lines for *_, lines in cues(to_vtt(talk, names))] == [
        ["<v &lt;b&gt;A&amp;B --&gt; {x}>Yes."],
        [f"<v {'n' * 100}>No."],
        ["<v Speaker 2>Well."],
    ]
    assert [lines for *_, lines in cues(to_srt(talk, names))][:2] == [
        ["[\u2039b\u203aA&B --\u203a (x)] Yes."],
        [f"[{'n' * 100}] No."],
    ]


@pytest.mark.parametrize(("text", "pace"), [("word", 0.3), ("a", 0), ("中", 0.01), ("No.", 0.3)])
def test_the_work_is_linear_in_the_words(text, pace):
    def steps(count):
        """The lines of Python that are run."""
        long, counts = transcript(timed(f"{text} " * count, pace=pace)), [0]

        def trace(*_):
            counts[0] += 1
            return trace

        sys.settrace(trace)
        try:
            to_srt(long)
        finally:
            sys.settrace(None)
        return counts[0]

    few, many = steps(300), steps(2100)
    assert many < 8 * few and many < 700 * 2100


def test_channels_are_labelled_and_each_turn_stays_whole():
    first, second = timed("one " * 20, channel=0), timed("Yes.", start=1, channel=1)
    call = combine_channels([transcript(first), transcript(second)], ())
    assert call.text == "one " * 20 + "Yes."
    assert [segment.channel for segment in call.segments] == [0, 1]
    assert "[Channel 1] Yes." in to_srt(call) and "<v Channel 1>Yes." in to_vtt(call)
    assert max(len(line) for *_, lines in cues(to_srt(call)) for line in lines) <= 42
