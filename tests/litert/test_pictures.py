"""Folders of pictures, as cameras, editors and operating systems leave them."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from builder import Value
from harness import RAW, call, sqnr
from models import identity, small_cnn, with_metadata


@pytest.fixture
def folder(tool):
    (tool.folder / "pictures").mkdir()
    return tool.folder / "pictures"


def noise(random, width, height):
    return Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8))


def chunk(kind, content):
    body = kind + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


def png(width, height, depth, colour, rows, extra=b""):
    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, depth, colour, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + extra + data + chunk(b"IEND", b"")


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_every_exif_orientation(tool, random, folder, extension):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        size = (5, 8) if orientation > 4 else (8, 5)
        noise(random, *size).save(folder / f"{orientation}.{extension}", exif=exif, subsampling=0)
    expected = [ImageOps.exif_transpose(Image.open(path)) for path in sorted(folder.iterdir())]
    assert sqnr(np.stack(expected), tool.run(identity((1, 5, 8, 3)), folder, *RAW)["y"]) > 45


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_loses_nothing_that_the_input_holds(tool, random, folder, orientation):
    """Upright it is decoded at 1/8. On its side, less than 1/2 would blur it."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    large = noise(random, 256, 64).resize((2048, 512), Image.NEAREST)
    large.save(path := folder / "a.jpg", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(path)).resize((128, 32), Image.BILINEAR)
    assert (
        sqnr(np.asarray(expected), tool.run(identity((1, 32, 128, 3)), folder, *RAW)["y"][0]) > 35
    )


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_16_bits_keep_their_values_and_gamma_and_alpha_are_ignored(
    tool, random, folder, colour, channels
):
    values = random.integers(0, 65536, (3, 4, channels)).astype(">u2")
    linear = chunk(b"gAMA", struct.pack(">I", 100000))
    (folder / "a.png").write_bytes(png(4, 3, 16, colour, [r.tobytes() for r in values], linear))
    expected = values[..., [0, 1, 2] if channels > 2 else [0, 0, 0]]
    assert np.array_equal(tool.run(identity((1, 3, 4, 3)), folder, *RAW)["y"][0], expected)


def test_crop_takes_the_middle_and_letterbox_adds_black_bars(tool, random, folder):
    wide = noise(random, 12, 4)
    wide.save(folder / "a.png")
    wide.transpose(Image.TRANSPOSE).save(folder / "b.png")
    cropped = tool.run(identity((1, 4, 4, 3)), folder, *RAW, "--resize", "crop")["y"]
    middle = np.asarray(wide)[:, 4:8]
    assert np.array_equal(cropped, [middle, middle.swapaxes(0, 1)])
    boxed = tool.run(identity((1, 6, 6, 3)), folder, *RAW, "--resize", "letterbox")["y"]
    halved = tool.run(identity((1, 2, 6, 3)), folder / "a.png", *RAW)["y"][0]
    expected = np.pad(halved, [(2, 2), (0, 0), (0, 0)])
    assert np.array_equal(boxed, [expected, expected.swapaxes(0, 1)])


@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
def test_pictures_of_extreme_proportions(tool, folder, how):
    for width, height in ((1, 1), (1, 3000), (3000, 1), (2, 7), (999, 1001)):
        Image.new("RGB", (width, height), (9, 9, 9)).save(folder / f"{width}x{height}.png")
    values = tool.run(identity((1, 224, 97, 3)), folder, *RAW, "--resize", how)["y"]
    assert values[:, 111, 48].tolist() == [[9, 9, 9]] * 5


@pytest.mark.parametrize("shape", [(1, 2, 2, 3), (1, 3, 2, 2), (3, 2, 2)], ids=str)
def test_bgr_comes_before_the_mean(tool, folder, shape):
    Image.new("RGB", (2, 2), (10, 20, 30)).save(path := folder / "a.png")
    values = tool.run(identity(shape), path, "--bgr", "--mean", "1,2,3")["y"].reshape(shape)
    assert np.moveaxis(values, shape.index(3), 0).reshape(3, -1)[:, 0].tolist() == [29, 18, 7]


def test_mean_and_std_come_from_the_metadata(tool, random, folder):
    Image.new("RGB", (1, 1), (10, 20, 30)).save(folder / "a.png")
    model = with_metadata(identity((1, 1, 1, 3)), [2, 4, 6], [2])
    assert tool.run(model, folder)["y"].ravel().tolist() == [4, 8, 12]
    assert tool.run(model, folder, "--std", 10)["y"].ravel().tolist() == [1, 2, 3]
    assert tool.run(model, {"x": [[10, 20, 30]]})["y"].ravel().tolist() == [10, 20, 30]
    assert "--mean 2,4,6 --std 2 from the model's" in tool.quantize(model, folder).warnings

    codes = with_metadata(identity((1, 1, 1, 3), "uint8"), [2], [2])
    for tensor in (0, 1):
        codes.quantized(Value(tensor, ()), 0.5, 3)
    assert tool.run(codes, folder)["y"].ravel().tolist() == [10, 20, 30]

    damaged = with_metadata(small_cnn(random), [0], [0])
    assert "TFLITE_METADATA is damaged" in tool.refusal(damaged, folder)
    assert "TFLITE_METADATA" not in tool.quantize(damaged, folder, "--std", 255).warnings


def test_strays_and_links_are_no_samples(tool, random, folder):
    (folder / "album.jpg").mkdir()
    for name in ("album.jpg/b.PNG", "a.png"):
        noise(random, 8, 8).save(folder / name, "PNG")
    for name in ("Thumbs.db", "labels.csv", "c.gif", "cache.bin"):
        (folder / name).write_text("stray")
    (folder / "album.jpg" / "loop").symlink_to(folder)
    result = tool.quantize(small_cnn(random), folder, *RAW)
    assert result.summary["samples"] == 2
    assert "2 files of other kinds are left out, such as c.gif" in result.warnings


def test_a_picture_beyond_the_limit_is_refused_by_its_header(tool, random, folder):
    (folder / "a.png").write_bytes(png(20000, 20000, 8, 0, []))
    assert "over 2^28 pixels" in tool.refusal(small_cnn(random), folder, *RAW)


@pytest.fixture
def spoiled(random, folder):
    """Twelve pictures, and the paths of the four that cannot be read."""
    paths = [folder / f"{index:02}.png" for index in range(12)]
    for path in paths:
        noise(random, 8, 8).save(path)
    paths[0].write_text("<html>")
    paths[1].write_bytes(b"")
    paths[7].write_bytes(paths[7].read_bytes()[:99])
    paths[11].unlink()
    paths[11].symlink_to("gone")
    return [paths[index] for index in (0, 1, 7, 11)]


def test_unreadable_files_are_named_and_may_be_skipped(tool, random, folder, spoiled):
    model = small_cnn(random)
    message = tool.refusal(model, folder, *RAW)
    assert f"{spoiled[0]}, input 'image'" in message
    assert "--skip-unreadable" in message

    direct = tool.quantize(model, folder, "--skip-unreadable", *RAW)
    assert direct.summary["samples"] == 8
    skipped = [line for line in direct.summary["warnings"] if line.startswith("skipped")]
    assert [line.split(":")[0] for line in skipped] == [f"skipped {path.name}" for path in spoiled]

    flags = ["-o", tool.output, "--data", folder, "--skip-unreadable", *RAW]
    assert call("run", tool.save(model), *flags).stderr.count("skipped") == len(spoiled)

    # The first shard is left with nothing.
    flags, ranges = ["--data", folder, "--skip-unreadable", *RAW], []
    for shard, count in ((3, 1), (0, 2), (5, 1), (1, 0), (2, 0), (4, 0)):
        path = tool.folder / f"{shard}.json"
        done = call("calibrate", tool.save(model), "-o", path, "--shard", f"{shard}/6", *flags)
        assert done.stderr.count("skipped") == count
        ranges += ["--ranges", path]
    assert bytes(tool.quantize(model, None, *ranges)) == bytes(direct)

    for path in set(folder.iterdir()) - set(spoiled):
        path.unlink()
    assert "no sample can be read" in tool.refusal(model, folder, "--skip-unreadable", *RAW)


def test_labels_stay_aligned_when_files_are_skipped(tool, folder, spoiled):
    """A picture's class is its brightest value, so each has another."""
    model, flags = identity((1, 8, 8, 3)), ["--skip-unreadable", *RAW]
    labels = [
        0 if path in spoiled else np.argmax(Image.open(path)) for path in sorted(folder.iterdir())
    ]
    labels[2] = labels[3] = 191
    np.save(tool.folder / "labels.npy", labels)
    path = tool.save(model)
    flags += ["--data", folder, "--labels", tool.folder / "labels.npy", "--json", "-"]
    done = call("compare", path, path, *flags)
    found = json.loads(done.stdout)
    assert (found["samples"], found["accuracy"]["float"]) == (8, 0.75)
    assert done.stderr.count("skipped") == 4


def smooth(width, height):
    """Each channel is a slope, which a triangle filter keeps as it is."""
    across, down = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return 255 * np.stack([across, down, (across + down) / 2], axis=-1)


@pytest.mark.parametrize("seed", range(12))
def test_any_size_resizes_to_any_other_as_in_pillow(tool, folder, seed):
    random = np.random.default_rng(seed)
    width, height = (
        [(224, 224), (257, 257), (300, 300), (640, 640)][seed]
        if seed < 4
        else random.integers(8, 400, 2)
    )
    sizes = [(500, 375), (640, 427), *np.exp(random.uniform(0, 7, (22, 2))).astype(int)]
    for index, size in enumerate(sizes):
        Image.fromarray(smooth(*size).round().astype("u1")).save(folder / f"{index:02}.bmp")
    expected = [
        Image.open(p).resize((width, height), Image.BILINEAR) for p in sorted(folder.iterdir())
    ]
    model = identity((1, int(height), int(width), 3))
    assert np.abs(np.stack(expected) - tool.run(model, folder, *RAW)["y"]).max() <= 2
    for how in ("crop", "letterbox"):
        assert len(tool.run(model, folder, *RAW, "--resize", how)["y"]) == len(sizes)


@pytest.mark.parametrize(
    ("extension", "mode", "settings"),
    [
        ("webp", "RGB", {"lossless": True}),
        ("webp", "RGBA", {"lossless": True, "exact": True}),
        ("WEBP", "RGB", {"quality": 60}),
        *(("bmp", mode, {}) for mode in ("RGB", "RGBA", "P", "L", "1")),
    ],
    ids=str,
)
def test_webp_and_bmp(tool, random, folder, extension, mode, settings):
    noise(random, 37, 21).convert(mode).save(path := folder / f"a.{extension}", **settings)
    model, expected = identity((1, 21, 37, 3)), Image.open(path).convert("RGB")
    assert np.array_equal(tool.run(model, folder, *RAW)["y"][0], expected)
    misnamed = path.rename(folder / "a.jpg")
    assert np.array_equal(tool.run(model, folder, *RAW)["y"][0], expected)
    misnamed.write_bytes(misnamed.read_bytes()[:-20])
    assert "a.jpg, input 'x0': cannot decode" in tool.refusal(model, folder, *RAW)


def bmp(bits, height=5, header=40, masks=(), compression=0, width=7):
    """Of random bytes, in forms that Pillow reads and does not write."""
    random = np.random.default_rng(bits)
    if header == 12:
        head = struct.pack("<IHHHH", header, width, height, 1, bits)
    else:
        head = struct.pack(
            "<IiiHHI20x", header, width, height, 1, bits, 3 if masks else compression
        )
        head = (head + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    head += random.bytes((3 if header == 12 else 4) << bits if bits <= 8 else 0)
    rows = random.bytes(abs(height) * ((7 * bits + 31) // 32 * 4))
    return b"BM" + struct.pack("<8xI", 14 + len(head)) + head + rows


@pytest.mark.parametrize(
    "form",
    [
        {"bits": 4},
        {"bits": 8, "header": 12},
        {"bits": 24, "header": 12},
        {"bits": 24, "height": -5},
        {"bits": 16},
        {"bits": 16, "masks": (0xF800, 0x7E0, 0x1F)},
        {"bits": 32, "header": 124, "masks": (0xFF000000, 0xFF0000, 0xFF00, 0xFF)},
    ],
    ids=str,
)
def test_rarer_forms_of_bmp(tool, folder, form):
    (path := folder / "a.bmp").write_bytes(bmp(**form))
    pixels = tool.run(identity((1, 5, 7, 4)), folder, *RAW)["y"][0]
    assert np.array_equal(pixels, Image.open(path).convert("RGBA"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"BM", "its header is of no known kind"),
        (bmp(8, compression=1), "it is a compressed BMP"),
        (bmp(12), "it has 12 bits for a pixel"),
        (bmp(24, width=-7), "it has no pixels"),
        (bmp(32, width=2**31 - 1), "it ends early"),
        (bmp(24)[:10] + bytes(4) + bmp(24)[14:], "its pixels start within its header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_bmp_is_refused(tool, folder, content, cause):
    (folder / "a.bmp").write_bytes(content)
    assert cause in tool.refusal(identity((1, 5, 7, 3)), folder, *RAW)


def test_no_one_scale_is_guessed_for_16_bits(tool, folder):
    depths = np.uint16([[0, 300], [4000, 65535]])
    Image.fromarray(depths).save(folder / "a.png")
    model = identity((1, 2, 2, 1))
    assert tool.run(model, folder, "--std", 1000)["y"].ravel() == pytest.approx(
        depths.ravel() / 1000
    )
    assert "--std 65535 for 0 to 1" in tool.refusal(model, folder)
    assert "is for 8 bits" in tool.refusal(model, folder, "--std", 255)
    Image.new("L", (2, 2), 51).save(folder / "b.png")
    assert "b.png, input 'x0': it has 8 bits" in tool.refusal(model, folder, "--std", 65535)
    # Metadata is about 8-bit pixels, so there both depths mean the same.
    values = tool.run(with_metadata(model, [0], [255]), folder)["y"].ravel()
    assert values == pytest.approx([*depths.ravel() / 65535, *[0.2] * 4], abs=1 / 500)
