"""Sound files."""

import struct

import numpy as np
import pytest
import soundfile

from harness import sqnr
from models import identity, with_metadata

WAVE = np.array([0, 0.5, -1, 0.25, -0.125, 0.75, 0, 0.5, -0.5, 0.25])


def wav(values, bits=16, floats=False, rate=16000):
    """`values` is [frames] or [frames, channels]."""
    values = np.reshape(values, (len(values), -1))
    if floats:
        data = values.astype(f"<f{bits // 8}").tobytes()
    else:
        codes = (values * 2 ** (bits - 1)).astype("<i8") + (128 if bits == 8 else 0)
        data = codes.reshape(-1, 1).view("u1")[:, : bits // 8].tobytes()
    channels = values.shape[1]
    frame = channels * bits // 8
    form = struct.pack(
        "<I2H2I2H", 16, 3 if floats else 1, channels, rate, rate * frame, frame, bits
    )
    body = b"WAVEfmt " + form + b"data" + struct.pack("<I", len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


def saved(tool, *sounds):
    (folder := tool.folder / "sounds").mkdir(exist_ok=True)
    for index, sound in enumerate(sounds):
        (folder / f"{index}.WAV").write_bytes(sound)
    return folder


def test_any_depth(tool):
    sounds = [wav(WAVE, bits) for bits in (8, 16, 24, 32)] + [wav(WAVE, b, True) for b in (32, 64)]
    folder = saved(tool, *sounds)
    assert np.array_equal(tool.run(identity((1, 10)), folder)["y"], [WAVE] * 6)
    assert np.array_equal(tool.run(identity((1, 10), "int16"), folder)["y"], [WAVE * 32768] * 6)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((10,), WAVE / 4),
        ((1, 10, 1), WAVE / 4),
        ((-1, -1), WAVE / 4),
        ((-1, 10), WAVE / 4),
        ((1, 9), WAVE[:9] / 4),
        ((1, 12), [*WAVE / 4, 0, 0]),
        ((1, 10, 2), np.transpose([WAVE, -WAVE / 2])),
        ((-1, 2), np.transpose([WAVE, -WAVE / 2])),
        ((1, 2, -1), [WAVE, -WAVE / 2]),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_channels_and_length_follow_the_input(tool, shape, expected):
    folder = saved(tool, wav(np.transpose([WAVE, -WAVE / 2])))
    assert np.array_equal(tool.run(identity(shape), folder)["y"].squeeze(), expected)


def test_bad_sounds(tool):
    model, long = identity((1, 10)), wav(np.tile(WAVE, 20))
    assert "has 200 frames at 16000 Hz" in tool.quantize(model, saved(tool, long)).warnings
    assert "does not take a waveform" in tool.refusal(identity((1, 49, 10)), saved(tool, long))
    for sound, cause in (
        (wav(WAVE, rate=44100), "its rate is 44100 Hz"),
        (long[:200], "the file is truncated"),
        (long[:30], "cannot decode the sound"),
        (wav(WAVE * np.nan, 32, True), "element 0 is NaN"),
    ):
        folder = saved(tool, long, sound)
        assert f"1.WAV, input 'x0': {cause}" in tool.refusal(model, folder)
        assert tool.quantize(model, folder, "--skip-unreadable").summary["samples"] == 1


def tones(rate, seconds=0.5):
    time = np.arange(int(rate * seconds)) / rate
    return (0.4 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1250 * time)) * np.sin(
        np.pi * time / seconds
    )


@pytest.mark.parametrize(("extension", "least_db"), [("flac", 80), ("ogg", 20), ("mp3", 20)])
def test_compressed_sounds(tool, extension, least_db):
    soundfile.write(path := saved(tool) / f"a.{extension}", tones(16000), 16000)
    assert sqnr(tones(16000), tool.run(identity((1, 8000)), path.parent)["y"]) > least_db


@pytest.mark.parametrize("extension", ["flac", "ogg"])
def test_a_truncated_compressed_sound(tool, random, extension):
    soundfile.write(path := saved(tool) / f"a.{extension}", random.normal(size=80000) / 9, 16000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "truncated" in tool.refusal(identity((1, 80000)), path)


@pytest.mark.parametrize("shape", [(1, 8000), (1, 3000), (1, -1)], ids=str)
def test_sounds_are_resampled(tool, shape):
    """A tone that the new rate cannot hold goes, and does not fold back."""
    too_high = 0.2 * np.sin(2 * np.pi * 15000 * np.arange(24000) / 48000) * np.hanning(24000)
    sounds = [wav(tones(rate), 32, True, rate) for rate in (8000, 16000, 22050, 44100)]
    folder = saved(tool, *sounds, wav(tones(48000) + too_high, 32, True, 48000))
    expected = [tones(16000)[: max(shape[1], 0) or None]] * 5
    assert sqnr(expected, tool.run(identity(shape), folder, "--sample-rate", 16000)["y"]) > 60
    assert (
        sqnr(expected, tool.run(with_metadata(identity(shape), sample_rate=16000), folder)["y"])
        > 60
    )
    overridden = with_metadata(identity(shape), sample_rate=8000)
    assert sqnr(expected, tool.run(overridden, folder, "--sample-rate", 16000)["y"]) > 60


def test_a_recorders_rate_is_not_taken_for_the_models(tool):
    folder = saved(tool, wav(tones(44100), rate=44100))
    assert "Give it, as in --sample-rate 16000" in tool.refusal(identity((1, 8000)), folder)
    assert sqnr(tones(44100), tool.run(identity((1, 22050)), folder)["y"]) > 70
