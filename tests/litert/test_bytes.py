"""Nothing is lost, left stale or overwritten."""

import io
import json
import subprocess
import zipfile

import numpy as np
import pytest
from flatbuffers import flexbuffers

from builder import new_graph
from devices import real_values, run_in_micro
from harness import PROGRAM, call, closeness, infer, load, parse, samples, sqnr
from models import dense, small_cnn
from test_containers import MODEL, pack, unpack
from test_hazards import with_offset_buffers

TRAILER = b"\1signed by its maker\0\0"


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("zipped", [False, True])
def test_bytes_after_the_flatbuffer_are_kept(tool, random, offsets, zipped):
    graph = small_cnn(random)
    file = io.BytesIO((with_offset_buffers(graph) if offsets else bytes(graph)) + TRAILER)
    if zipped:
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "cat")
    for result in (bytes(tool.quantize(file.getvalue())), tool.optimize(file.getvalue())):
        assert result.count(TRAILER) == 1
        assert closeness(graph, result, samples(graph)) > 30
        assert not zipped or zipfile.ZipFile(io.BytesIO(result)).read("labels.txt") == b"cat"


def compiled(random, name="DISPATCH_OP"):
    graph = new_graph()
    x = graph.op(name, [dense(graph, graph.input((1, 64)), random, 8)])
    place = {"bytecode_offset": 1 << 14, "bytecode_size": len(TRAILER)}
    graph.proto.operators[-1].customOptions = np.frombuffer(flexbuffers.Dumps(place), np.uint8)
    return bytes(graph.output(x)).ljust(1 << 14, b"\0") + TRAILER


@pytest.mark.parametrize(
    ("name", "words"), [("DISPATCH_OP", "compiled for an NPU"), ("Mine", "cannot account for")]
)
def test_bytes_that_an_operator_may_look_for_are_not_moved(tool, random, name, words):
    model = compiled(random, name)
    assert words in tool.refusal(model)
    assert words in call("optimize", tool.save(model), "-o", tool.output, status=1).stderr
    assert words in tool.refusal(pack((MODEL, "tf_lite_prefill_decode", model)))
    assert name in call("inspect", tool.save(model)).stdout


def test_a_custom_operator_that_does_not_point_at_them_is_no_obstacle(tool, random):
    model = compiled(random, "Mine")[: 1 << 14].rstrip(b"\0") + bytes(8) + TRAILER
    assert bytes(tool.quantize(model)).endswith(TRAILER)


def test_a_container_keeps_a_compiled_section_and_its_own_trailer(tool, random):
    model, other = compiled(random), bytes(small_cnn(random)) + b"its own"
    result = tool.quantize(pack((MODEL, "npu", model), (MODEL, "cpu", other)) + b"the file's")
    kept, quantized = unpack(result)
    assert kept == model
    assert quantized != other
    assert quantized.endswith(b"its own")
    assert bytes(result).endswith(b"the file's")
    assert "section 'npu' stays as it is" in result.warnings


def metadata(model):
    return {entry.name.decode() for entry in parse(model).metadata} - {"qcast.channel_scales"}


def test_metadata_stays_only_while_it_is_true(tool, random):
    graph = small_cnn(random)
    count = len(graph.proto.tensors)
    graph.model.metadata(
        "OfflineMemoryAllocation", np.int32([1, 0, count, *[-1] * count]).tobytes()
    )
    graph.model.metadata("buffer_location", b"outside flatbuffers")
    graph.model.metadata("reduced_precision_support", b"fp16accfp32")
    graph.model.metadata("author", b"someone")
    model, data = with_offset_buffers(graph), samples(graph)
    result = tool.quantize(model, data, "--target", "micro")
    assert metadata(result) == {"author"}
    assert sqnr(*infer(graph, data), *real_values(result, run_in_micro(result, data))) > 30
    assert metadata(tool.optimize(model)) == {
        "author",
        "buffer_location",
        "reduced_precision_support",
    }
    graph.model.metadata("COMPRESSION_METADATA", b"tables")
    assert "compressed for TFLite Micro" in tool.refusal(graph)


@pytest.fixture
def here(tool, random, monkeypatch):
    """A folder with a model and its samples, as the current one."""
    monkeypatch.chdir(tool.folder)
    data = samples(graph := small_cnn(random), 8)
    tool.save(graph)
    tool.data(data)
    (tool.folder / "samples").mkdir()
    for index, sample in enumerate(data["image"]):
        np.save(tool.folder / "samples" / f"{index}.npy", sample)
    return tool.folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_header_that_is_not_ours_stays(here):
    words = ["model.tflite", "--emit", "c", "-o", "model.cc"]
    call(*words)
    call(*words)
    (here / "model.h").write_text("class Model {};")
    before = contents(here)
    assert "which qcast did not write" in call(*words, status=1).stderr
    assert contents(here) == before


@pytest.mark.parametrize(
    "line",
    [
        "model.tflite -o link_to_model",
        "model.tflite -o hard_link",
        "model.tflite -o new --json link_to_new",
        "model.tflite -o samples/new --report link_to_samples/new",
        "model.tflite -o a.cc --emit c --json a.h",
        "model.tflite --data samples -o samples/3.npy",
        "model.tflite --data serving_default:image=data.npz -o data.npz",
        "model.tflite --ranges r.json -o r.reservoir.npz",
        "model.tflite --recipe sections.json -o rules.json",
        "calibrate model.tflite --data mine.reservoir.npz -o mine.json",
        "run model.tflite --data link_to_samples -o samples/0.npy",
    ],
)
def test_no_output_replaces_an_input_or_another_output(here, line):
    call("calibrate", "model.tflite", "--data", "data.npz", "-o", "r.json")
    for name, target in (("model", "model.tflite"), ("new", "new"), ("samples", "samples")):
        (here / f"link_to_{name}").symlink_to(target)
    (here / "hard_link").hardlink_to(here / "model.tflite")
    (here / "mine.reservoir.npz").write_bytes((here / "data.npz").read_bytes())
    (here / "sections.json").write_text('{"default": "rules.json"}')
    (here / "rules.json").write_text("[]")
    before = contents(here)
    assert "also uses that file" in call(*line.split(), status=1).stderr
    assert contents(here) == before


@pytest.mark.parametrize("name", ["/dev/stdout", "-"])
def test_a_model_on_standard_output_has_it_to_itself(tool, here, name):
    expected, command = (
        bytes(tool.quantize(here / "model.tflite")),
        [PROGRAM, "model.tflite", "-o", name],
    )
    done = subprocess.run(command, capture_output=True, check=True)
    assert (done.stdout, b"Wrote" in done.stderr) == (expected, True)
    (here / "log").write_bytes(b"before")
    with (here / "log").open("ab") as log:
        subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, check=True)
    assert (here / "log").read_bytes() == b"before" + expected
    assert "also prints to it" in call(*command[1:], "--json", "-", status=1).stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("model.tflite -o fw.cc", "Give --emit c"),
        ("model.tflite -o fw.h", "Give --emit c"),
        ("model.tflite --emit tflite -o fw.mlir", "Give --emit stablehlo or mlir"),
        ("optimize model.tflite -o fw.c", "would not hold C"),
    ],
)
def test_a_file_holds_what_its_name_says(here, line, words):
    assert words in call(*line.split(), status=2).stderr
    assert not list(here.glob("fw.*"))


@pytest.mark.parametrize(
    ("before", "after"),
    [("int8", "float"), ("uint8", "float"), ("int8", "uint8"), ("uint8", "int16")],
)
def test_io_applies_to_ports_that_are_integer_already(tool, random, before, after):
    data = samples(graph := small_cnn(random))
    integer = tool.quantize(graph, data, "--io", before)
    result = tool.quantize(integer, None if after == "float" else data, "--io", after)
    runner = load(result)
    ports = [*runner.get_input_details(), *runner.get_output_details()]
    assert [(port["name"], port["dtype"]) for port in ports] == [
        (name, np.dtype(after.replace("float", "float32"))) for name in ("image", "logits")
    ]
    assert closeness(integer, result, data) > 40


def test_json_files_as_powershell_saves_them(tool, random):
    data = samples(graph := small_cnn(random))
    ranges, recipe, chip = (
        tool.calibrate(graph, data),
        tool.folder / "recipe.json",
        tool.folder / "chip.json",
    )
    chip.write_text(json.dumps(json.loads(call("target", "litert").stdout) | {"name": "mine"}))
    flags = ["--ranges", ranges, "--target", chip]
    expected = bytes(tool.quantize(graph, None, *flags, "--io", "int8", "--save-recipe", recipe))
    for path in (ranges, recipe, chip):
        path.write_text(path.read_text(), "utf-16")
    assert bytes(tool.quantize(graph, None, *flags, "--recipe", recipe)) == expected
