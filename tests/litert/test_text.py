"""Text as data, with Hugging Face's and SentencePiece's own tokenizers as the judges."""

import io
import json

import numpy as np
import pytest
import sentencepiece
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from builder import new_graph
from harness import ROOT, call
from language import LENGTH, Decoder

PROSE = (ROOT / "LICENSE").read_text()
LINES = [
    "The Licensor's work, isn't it?  Copyright 2004-2026: 3.14159!",
    "  Naïve café, ﬁne Ångström — ΣΟΦΟΣ привет 你好。世界 🙂",
    "a\tb  <|im_start|>user<|im_end|> under_score (parens) $5+4^2",
]
SIZE, WIDTH = 320, 160
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
BYTES = pre_tokenizers.ByteLevel.alphabet()


def trained(model, trainer, normalizer=None, splitter=None, frame=None, extra=(), **more):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    if frame:
        tokenizer.post_processor = processors.TemplateProcessing(
            frame, special_tokens=[("<s>", 1), ("</s>", 2)]
        )
    training = trainer(vocab_size=SIZE, special_tokens=SPECIAL, show_progress=False, **more)
    tokenizer.train_from_iterator(PROSE.splitlines(), training)
    spec = json.loads(tokenizer.to_str())
    for piece in extra:
        spec["model"]["vocab"][piece] = len(spec["model"]["vocab"])
    return Tokenizer.from_str(json.dumps(spec))


def byte_level(*before, **options):
    splitter = pre_tokenizers.Sequence([*before, pre_tokenizers.ByteLevel(False, **options)])
    return trained(models.BPE(), trainers.BpeTrainer, None, splitter, initial_alphabet=BYTES)


TOKENIZERS = {
    "gpt2": byte_level,
    "smollm": lambda: byte_level(pre_tokenizers.Digits(True)),
    "llama3": lambda: byte_level(pre_tokenizers.Split(Regex(LLAMA3), "isolated"), use_regex=False),
    "llama2": lambda: trained(
        models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True),
        trainers.BpeTrainer,
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        frame="<s> $A",
        extra=[f"<0x{byte:02X}>" for byte in range(256)],
    ),
    "t5": lambda: trained(
        models.Unigram(),
        trainers.UnigramTrainer,
        normalizers.NFKC(),
        pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]),
        "$A </s>",
        unk_token="<unk>",
    ),
    "bert": lambda: trained(
        models.WordPiece(unk_token="<unk>"),
        trainers.WordPieceTrainer,
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
        "<s> $A </s>",
    ),
}


def echo():
    """A text encoder that gives its ids and its mask back."""
    graph = new_graph()
    tokens = graph.input((1, WIDTH), "int32", "input_ids")
    mask = graph.input((1, WIDTH), "int32", "attention_mask")
    table = np.arange(2 * SIZE, dtype="f4")[:, None]
    graph.output(graph.op("GATHER", [table, tokens], (1, WIDTH, 1), name="ids"))
    return graph.output(graph.op("CAST", [mask], name="seen")).sign()


def read(tool, name, content, tokenizer):
    path = tool.folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    arrays = tool.run(echo(), path, "--tokenizer", tokenizer)
    pairs = zip(arrays["ids"], arrays["seen"], strict=True)
    return [row[seen > 0, 0].astype(int).tolist() for row, seen in pairs]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    tokenizer, path = byte_level(), tmp_path_factory.mktemp("text") / "tokenizer.json"
    tokenizer.save(str(path))
    return tokenizer, path


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_a_json_tokenizer_gives_its_librarys_ids(tool, kind):
    tokenizer, path = TOKENIZERS[kind](), tool.folder / "tokenizer.json"
    tokenizer.save(str(path))
    lines = [*LINES, *filter(str.strip, PROSE.splitlines()[:40])]
    expected = [tokenizer.encode(line).ids for line in lines]
    assert read(tool, "notes.txt", "\n".join(lines), path) == expected


def test_a_sentencepiece_model_gives_its_librarys_ids(tool):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()),
        model_writer=(model := io.BytesIO()),
        vocab_size=SIZE,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    path = tool.save(model.getvalue(), "tokenizer.model")
    assert read(tool, "notes.txt", "\n".join(LINES), path) == processor.encode(LINES, add_bos=True)


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n\n")]
)
def test_text_reads_alike_however_it_is_saved(tool, plain, encoding, end):
    tokenizer, path = plain
    content = (end.join(LINES) + end).encode(encoding)
    assert read(tool, "NOTES.TXT", content, path) == [tokenizer.encode(line).ids for line in LINES]


CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Go on"}]
TURNS = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nGo on<|im_end|>\n"


@pytest.mark.parametrize(
    ("record", "text"),
    [
        ({"id": 3, "text": "a\nb"}, "a\nb"),
        ("a string", "a string"),
        ({"messages": CHAT}, TURNS),
        (CHAT, TURNS),
        ([CHAT[0] | {"content": [{"type": "text", "text": "Hi"}]}, CHAT[1]], TURNS),
        (
            {
                "conversations": [
                    {"from": "human", "value": "Hi"},
                    {"from": "gpt", "value": "Go on"},
                ]
            },
            TURNS,
        ),
        ({"prompt": "Hi", "completion": "Go on"}, TURNS),
    ],
)
def test_a_record_is_text_or_a_chat(tool, plain, record, text):
    tokenizer, path = plain
    expected = [tokenizer.encode(text).ids] * 2
    assert read(tool, "a.jsonl", f"{json.dumps(record)}\n\n" * 2, path) == expected
    assert read(tool, "a.json", json.dumps([record] * 2, indent=1), path) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"fine\ncaf\xe9", "a.txt, line 2: it is not UTF-8"),
        ("a.txt", b" \n\n", "holds no text"),
        ("a.txt", b"short", "one sample takes 16"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}', "line 2: it has no 'text'"),
        ("a.jsonl", b'{"text": "a"}\n{"text"', "line 2: it is not valid JSON"),
    ],
)
def test_bad_text_is_refused(tool, random, plain, name, content, message):
    path = tool.save(content, name)
    assert message in tool.refusal(Decoder(random).add(), path, "--tokenizer", plain[1])


def test_a_wrong_or_missing_tokenizer_is_named(tool, random):
    model, notes = Decoder(random).add(), tool.save((PROSE + LINES[1] * 9).encode(), "notes.md")
    assert "--tokenizer" in tool.refusal(model, notes)
    for content, message in (
        (b"junk", "neither a SentencePiece model"),
        (b'{"model": 3}', "no tokenizer.json"),
        (TOKENIZERS["llama2"]().to_str().encode(), "the model's own tokenizer"),
    ):
        assert message in tool.refusal(model, notes, "--tokenizer", tool.save(content, "tokenizer"))


def test_a_model_without_a_cache_gets_full_windows(tool, random, plain):
    tokenizer, path = plain
    model, folder = Decoder(random).add(), tool.folder / "notes"
    folder.mkdir()
    (folder / "a.txt").write_text(PROSE[:2000].rpartition("\n")[0] + "\n")
    ids = np.array(tokenizer.encode((folder / "a.txt").read_text()).ids, np.int32)
    windows = {"tokens": ids[: len(ids) // LENGTH * LENGTH].reshape(-1, 1, LENGTH)}
    flags = ["--weights", "int4", "--block", 32]
    result = tool.quantize(model, folder, "--tokenizer", path, *flags)
    assert bytes(result) == bytes(tool.quantize(model, windows, *flags))
    done = call(
        tool.save(model), "--data", folder, "--tokenizer", path, "-o", folder / "a.txt", status=1
    )
    assert "also uses that file" in done.stderr


def test_padding_is_not_text(tool, random):
    model = Decoder(random).add()
    graph = model.model.proto.subgraphs[0]
    signature = model.model.proto.signatureDefs.pop()
    padded = new_graph()
    padded.model, padded.proto, padded.index = model.model, graph, signature.subgraphIndex
    padded.input((1, LENGTH), "int32", "attention_mask")
    padded.sign()
    result = tool.quantize(model, None, "--weights", "int4")
    tokens = random.integers(1, SIZE, (4, 1, LENGTH)).astype(np.int32)
    mask = np.broadcast_to(np.arange(LENGTH) < 10, tokens.shape).astype(np.int32)
    first, second = (
        tool.compare(model, result, {"tokens": np.where(mask, tokens, pad), "attention_mask": mask})
        for pad in (0, 7)
    )
    assert first["tokens"] == 40
    assert first["perplexity"] == second["perplexity"]
