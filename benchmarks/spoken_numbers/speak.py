"""Synthesise the speech that `score.py` judges the number filters on.

    pip install piper-tts
    python benchmarks/spoken_numbers/speak.py FOLDER

Writes Opus clips and two manifests. `sentences` has those of sentences.txt, where `{spoken|written}` gives
a number's two forms. `secrets` has 100 made-up card and phone numbers, read in the ways that callers do.
"""

import argparse
import json
import random
import re
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

RATE = 16_000
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
TURNS = ("ljspeech", "john", "ljspeech", "john", "cori", "ljspeech", "john")
"""The third voice is several times as slow to make."""
FORMS = re.compile(r"\{(.*?)\|(.*?)\}")

SMALL = """
    zero one two three four five six seven eight nine
    ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen
""".split()  # noqa: SIM905
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
GROUPINGS = {
    "card": ((4, 4, 4, 4), (4, 4, 4, 4), (4, 6, 5), (2,) * 8, (8, 8), (16,)),
    "phone": ((3, 3, 4), (3, 3, 2, 2), (5, 6), (3, 4), (10,)),
}
OPENINGS = {
    "card": ("My card number is", "The long number is", "Sure, it's", ""),
    "phone": ("Call me on", "My phone number is", "You can reach her at", ""),
}
CLOSINGS = ("Thank you.", "Did you get that?", "", "")
ASIDES = ("um,", "uh,", "and then", "sorry,", "let me see,", "dash")


def load_voice(name):
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICES[name] + end) for end in ("", ".json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    settings = PiperConfig.from_dict(json.loads(Path(config).read_text(encoding="utf-8")))
    return PiperVoice(config=settings, session=onnxruntime.InferenceSession(model, options))


def sentences():
    for line in Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines():
        text = FORMS.sub(r"\1", line)
        yield {"text": text, "written": FORMS.sub(r"\2", line)}, [(text, 0.0)]


def in_pairs(digits):
    words = [SMALL[int(digits[0])]] if len(digits) % 2 else []
    for tens, units in re.findall("(.)(.)", digits[len(digits) % 2 :]):
        if tens == "0":
            words += ["oh", SMALL[int(units)]]
        elif tens == "1":
            words.append(SMALL[10 + int(units)])
        else:
            words += [TENS[int(tens) - 2]] + [SMALL[int(units)]] * (units != "0")
    return " ".join(words)


def read_out(digits, style):
    if style == "pairs":
        return in_pairs(digits)
    text = " ".join(SMALL[int(digit)] for digit in digits)
    if style == "doubles":
        text = re.sub(r"\b(\w+) \1\b", r"double \1", text)
    return text if style == "digits" else text.replace("zero", "oh")


def secrets(count=100):
    rng = random.Random(0)
    for index in range(count):
        kind = ("card", "phone")[index % 2]
        groups = ["".join(rng.choices("0123456789", k=size)) for size in rng.choice(GROUPINGS[kind])]
        style = rng.choice(("digits", "digits", "oh", "doubles", "pairs"))
        spoken = [read_out(group, style) + "," for group in groups]
        if len(spoken) > 1 and rng.random() < 0.4:
            place = rng.randrange(1, len(spoken))
            spoken[place] = f"{rng.choice(ASIDES)} {spoken[place]}"
        spoken[0] = f"{rng.choice(OPENINGS[kind])} {spoken[0]}".strip()
        spoken[-1] = f"{spoken[-1][:-1]}. {rng.choice(CLOSINGS)}".strip()
        text, longest_pause = " ".join(spoken), rng.choice((0, 0.6, 2.5))
        parts = [(part, rng.uniform(0.2, longest_pause)) for part in spoken] if longest_pause else [(text, 0)]
        yield {"text": text, "digits": "".join(groups)}, parts


def write_set(folder, name, items, voices):
    """Each item is a manifest's fields, and texts to speak with the pause that follows each."""
    rng, noise = random.Random(name), np.random.default_rng(0)
    with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as manifest:
        for index, (fields, parts) in enumerate(items):
            speaker = TURNS[index % len(TURNS)]
            voice, pace = voices[speaker], SynthesisConfig(length_scale=rng.uniform(0.9, 1.15))
            pieces = []
            for text, pause in parts:
                pieces += [chunk.audio_float_array for chunk in voice.synthesize(text, pace)]
                pieces.append(np.zeros(round(pause * voice.config.sample_rate), np.float32))
            audio = np.pad(0.7 * soxr.resample(np.concatenate(pieces), voice.config.sample_rate, RATE), 4000)
            audio += noise.normal(0, 5e-4, len(audio))
            file = f"{name}-{index}.opus"
            soundfile.write(folder / file, audio, RATE, format="OGG", subtype="OPUS")
            row = {"audio_filepath": file, "duration": len(audio) / RATE, **fields, "speaker": speaker}
            print(json.dumps(row), file=manifest, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    voices = {name: load_voice(name) for name in VOICES}
    write_set(folder, "sentences", sentences(), voices)
    write_set(folder, "secrets", secrets(), voices)


if __name__ == "__main__":
    main()
