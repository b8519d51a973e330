"""The Python package, which must do what the program does."""

import html
import json
import os
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
import typing

import numpy as np
import pytest

from builder import new_graph
from harness import EXAMPLE, call, closeness, matrix_forms, samples
from language import LENGTH, Decoder, text
from models import conv, dense, identity, small_cnn
from test_containers import MODEL, TOKENIZER, pack, unpack


class TorchLike:
    """As a tensor that needs its gradient, it gives NumPy nothing until it is detached."""

    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def detach(self):
        return self

    def cpu(self):
        return self

    def is_floating_point(self):
        return True

    def float(self):
        return self.array


def batches(x, size):
    return (x[start : start + size, 0] for start in range(0, len(x), size))


def reused_buffer(x):
    buffer = np.empty_like(x[0])
    for sample in x:
        buffer[...] = sample
        yield [buffer]


FORMS = {
    "array": lambda x: x,
    "array without the batch axis": lambda x: x[:, 0],
    "float64 in Fortran order": lambda x: np.asfortranarray(x, float),
    "tensor": TorchLike,
    "dict": lambda x: {"image": x, "label": np.arange(len(x))},
    "lone array under another name": lambda x: {"pixels": x},
    "list of arrays": lambda x: list(x[:, 0]),
    "nested lists": lambda x: x[:, 0].tolist(),
    "representative_dataset": lambda x: lambda: ([sample] for sample in x),
    "one buffer": reused_buffer,
    "dicts": lambda x: ({"image": sample} for sample in x),
    "with signatures": lambda x: (("serving_default", {"image": sample}) for sample in x),
    "by signature": lambda x: {"serving_default": [{"image": sample} for sample in x]},
    "DataLoader": lambda x: ([TorchLike(batch), np.zeros(len(batch))] for batch in batches(x, 5)),
    "Dataset": lambda x: [(sample[0], 3) for sample in x],
    "mixed types": lambda x: (s.astype("fd"[i % 2]) for i, s in enumerate(x)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_programs_bytes(qcast, tool, random, form):
    graph = small_cnn(random)
    data = samples(graph, 21)
    expected = tool.quantize(graph, data)
    result = qcast.quantize(bytes(graph), data=FORMS[form](data["image"]))
    assert bytes(result) == bytes(expected)
    assert result.summary == expected.summary


def test_several_inputs(qcast, tool, random):
    graph = new_graph()
    x, y = graph.input((1, 6), name="b"), graph.input((1, 4), name="a")
    graph.output(graph.op("ADD", [dense(graph, x, random, 4), y])).sign()
    data = samples(graph)
    expected = bytes(tool.quantize(graph, data))
    for form in (data, zip(*data.values(), strict=True), tool.folder / "data.npz"):
        assert bytes(qcast.quantize(tool.save(graph), form)) == expected
    with pytest.raises(qcast.Error, match="1 arrays, and the model 2 inputs"):
        qcast.quantize(graph, list(data["b"]))


@pytest.mark.parametrize("shape", [(1, -1, 3), (-1,)])
def test_samples_of_varying_size(qcast, random, shape):
    data = [random.normal(size=[n if s < 0 else s for s in shape]) for n in (2, 2, 5, 2)]
    outputs = qcast.run(identity(shape), iter(data))
    assert len(outputs) == len(data)
    for index, sample in enumerate(data):
        assert np.array_equal(outputs[f"y/{index}"], sample.astype(np.float32))


def test_a_fixed_batch_takes_rows_or_batches(qcast, random):
    x = random.normal(size=(3, 4, 2)).astype(np.float32)
    for form in (iter(x), iter(x.reshape(12, 2)), iter(x.reshape(2, 6, 2))):
        assert np.array_equal(qcast.run(identity((4, 2)), form)["y"], x)


def test_each_signature_gets_its_data(qcast, tool, random):
    model = Decoder(random).add("prefill", cache=True, logits=False).add("decode", 1, cache=True)
    data = {"prefill": text(8, length=LENGTH), "decode": text(8, length=1)}
    flags = [f"--data={key}:{tool.data(own, key + '.npz')[1]}" for key, own in data.items()]
    expected = tool.quantize(model, None, "--mode=dynamic", *flags)
    assert bytes(qcast.quantize(model, data, mode="dynamic")) == bytes(expected)


def test_an_iterable_is_streamed(qcast):
    graph = new_graph()
    graph.output(graph.op("RELU", [graph.input((1, 25_000))]))
    stream = (np.full(25_000, i % 7, np.float32) for i in range(300))
    qcast.run(graph, [np.zeros(25_000)])  # Imports what it needs.
    tracemalloc.start()
    result = qcast.quantize(graph, stream, effort="fast")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.summary["samples"] == 300
    assert peak < 2e6  # The samples take 30 MB.


def test_options_are_the_flags(qcast, tool, random):
    graph = small_cnn(random)
    data = samples(graph)
    flags = "--io=int8 --input-range=image=-2,2 --mean=0,.1,.2 --std=2 --samples=20 --strict"
    expected = tool.quantize(graph, data, *flags.split(), "--keep-float=sum", "--keep-float=MEAN")
    result = qcast.quantize(
        graph,
        data,
        io="int8",
        input_range={"image": (-2, 2)},
        mean=np.array([0, 0.1, 0.2]),
        std=2,
        samples=20,
        strict=True,
        keep_state=False,
        block=None,
        keep_float=["sum", "MEAN"],
    )
    assert bytes(result) == bytes(expected)


@pytest.mark.parametrize(
    ("command", "options", "others"),
    [
        ([], "QuantizeOptions", {"metric"}),
        (["calibrate"], "CalibrateOptions", {"output"}),
        (["compare"], "CompareOptions", set()),
        (["run"], "DataOptions", {"output"}),
    ],
)
def test_every_flag_has_a_type(qcast, command, options, others):
    flags = re.findall(r"^  (?:-\w,)?--([\w-]+)", call(*command, "--help").stdout, re.MULTILINE)
    typed = typing.get_type_hints(getattr(sys.modules["qcast._options"], options))
    assert {f.replace("-", "_") for f in flags} == {*typed, *others, "help", "version", "data"}


def test_a_recipe_may_be_a_list(qcast, random):
    config = {"weight_tensor_config": {"num_bits": 8}, "compute_precision": "INTEGER"}
    rule = {"regex": "logits", "operation": "*", "algorithm_key": "MSE", "op_config": config}
    result = qcast.quantize(small_cnn(random), recipe=[rule])
    assert matrix_forms(result) == ["float32", "float32", "int8/1"]


def test_the_other_commands(qcast, tool, random):
    graph = small_cnn(random)
    data, labels = samples(graph), random.integers(0, 5, 32)
    ranges = qcast.calibrate(graph, data)
    assert ranges.content == tool.calibrate(graph, data).read_bytes()
    result = qcast.quantize(graph, ranges=ranges)
    assert bytes(result) == bytes(tool.quantize(graph, data))
    shards = [qcast.calibrate(graph, data, shard=(i, 3)) for i in (2, 0, 1)]
    shards[0].save(tool.folder / "shard.json")
    assert (tool.folder / "shard.reservoir.npz").stat().st_mode & 0o777 == 0o600
    merged = qcast.quantize(graph, ranges=[tool.folder / "shard.json", *shards[1:]])
    assert bytes(merged) == bytes(result)

    np.save(tool.folder / "labels.npy", labels)
    expected = tool.compare(graph, result, data, "--labels", tool.folder / "labels.npy")
    comparison = qcast.compare(graph, result, data, labels=labels)
    for key in ("outputs", "layers", "accuracy"):
        assert comparison[key] == expected[key]
    assert np.array_equal(qcast.run(result, data)["logits"], tool.run(result, data)["logits"])
    path = tool.folder / "saved.tflite"
    result.save(path)
    assert qcast.inspect(result) == json.loads(call("inspect", path, "--json").stdout)
    assert call("--version").stdout == f"quantize {qcast.__version__}\n"


def test_a_metric_bounds_the_drop(qcast, random):
    graph = small_cnn(random)
    data = samples(graph)

    def metric(model):
        return min(closeness(graph, model, data), 100)

    plain = metric(qcast.quantize(graph, data))
    assert metric(qcast.quantize(graph, data, metric=metric, max_drop=96 - plain)) >= plain + 4
    with pytest.raises(qcast.Error, match="cannot be met"):
        qcast.quantize(graph, data, metric=metric, max_drop=1, strict=True)
    with pytest.raises(qcast.UsageError, match="max-drop"):
        qcast.quantize(graph, data, metric=metric)
    with pytest.raises(ZeroDivisionError):
        qcast.quantize(graph, data, metric=lambda m: 1 / (m == bytes(graph)), max_drop=1)


def test_a_metric_gets_bundles_where_the_model_is_one(qcast, random):
    graph = small_cnn(random)
    data, tokenizers = samples(graph), []

    def metric(bundle):
        sections = unpack(bundle)
        tokenizers.append(sections[0])
        return min(closeness(graph, sections[1], data), 100)

    bundle = pack((TOKENIZER, "", b"words"), (MODEL, "main", graph))
    plain = metric(qcast.quantize(bundle, data))
    assert metric(qcast.quantize(bundle, data, metric=metric, max_drop=96 - plain)) >= plain + 4
    assert len(tokenizers) > 4
    assert set(tokenizers) == {b"words"}


def test_what_is_in_memory_needs_no_temporary_folder(qcast, random, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/no such folder")
    graph = small_cnn(random)
    data = samples(graph)
    ranges = qcast.calibrate(graph, data)
    target = json.loads(call("target", "micro").stdout)
    result = qcast.quantize(graph, ranges=ranges, target=target)
    assert bytes(result) == bytes(qcast.quantize(graph, data, target="micro"))
    labels = next(iter(qcast.run(graph, data).values())).argmax(1)
    assert qcast.compare(graph, result, data, labels=labels)["samples"] == len(labels)


def test_errors_and_warnings(qcast, tool, random):
    graph = small_cnn(random)
    for error, message, model, options in (
        (qcast.Error, "missing.tflite", "missing.tflite", {}),
        (qcast.Error, "^model: ", b"no model at all", {}),
        (qcast.Error, "does not fit input 'image'", graph, {"data": np.zeros((4, 5))}),
        (qcast.Error, "no samples", graph, {"data": iter([])}),
        (qcast.Error, "no array of numbers", graph, {"data": [{"image": "cat"}]}),
        (qcast.Error, "inputs are", graph, {"data": {"a": 1, "b": 2}}),
        (qcast.UsageError, "iterable", graph, {"data": 3}),
        (qcast.UsageError, "--colour", graph, {"colour": 1}),
        (qcast.UsageError, "int4", graph, {"weights": "int3"}),
        (qcast.UsageError, "a path, bytes, or", 7, {}),
    ):
        with pytest.raises(error, match=message):
            qcast.quantize(model, **options)
    with pytest.warns(qcast.QuantizationWarning, match="fall back") as caught:
        result = qcast.quantize(graph, weights="int4", block=32)
    assert caught[0].filename == __file__
    with pytest.raises(qcast.Error, match="cannot write"):
        result.save(tool.folder / "no folder" / "model.tflite")


def test_a_notebook_shows_the_report(qcast, random):
    graph = small_cnn(random)
    graph.proto.tensors[-1].name = '"><script>'
    data = samples(graph)
    result = qcast.quantize(graph, data, report=True)
    for shown in (result, qcast.compare(graph, result, data)):
        (page,) = re.findall(r'^<iframe [^>]*srcdoc="([^"]*)"></iframe>$', shown._repr_html_())
        assert html.unescape(page) == shown.html
        assert "<svg" in shown.html
    assert repr(result).startswith("Quantized ")
    assert "<html" in qcast.quantize(graph).html


def test_ctrl_c_ends_a_job_that_leaves_other_threads_running(qcast, tool, random):
    graph = new_graph()
    x = graph.input((1, 64, 64, 1))
    for _ in range(40):
        x = conv(graph, x, random, 64)
    model = tool.save(graph.output(x))
    # Half an hour of work, in a sparse file.
    np.lib.format.open_memmap(tool.folder / "x.npy", "w+", np.int8, (20_000, 64, 64))
    # A process that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threads = threading.active_count()
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        qcast.quantize(model, tool.folder / "x.npy", output=tool.output, threads=1)
    timer.join()
    assert threading.active_count() == threads
    assert not tool.output.exists()


def test_the_package_runs_as_the_program(qcast, tool):
    words = [EXAMPLE / "model.tflite", "-o", tool.folder / "own.tflite"]
    subprocess.run([sys.executable, "-m", "qcast", *words], check=True)
    assert words[-1].read_bytes() == bytes(tool.quantize(words[0]))
    assert subprocess.run([sys.executable, "-m", "qcast", "--colour"]).returncode == 2
