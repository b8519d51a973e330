"""Turns labelled sentences into samples of 64 tokens.

tokenize_sentences.py CHECKPOINT SENTENCES RESULT
"""

import sys
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer


def main() -> None:
    checkpoint, sentences, result = map(Path, sys.argv[1:])
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    for part in ("calibration", "evaluation"):
        rows = (sentences / f"{part}.tsv").read_text("utf-8").splitlines()[1:]
        texts, labels = zip(*(row.split("\t") for row in rows), strict=True)
        tokens = tokenizer(list(texts), max_length=64, padding="max_length", truncation=True)
        ids, mask = np.array([tokens.input_ids, tokens.attention_mask], np.int32)
        np.savez(result / f"{part}.npz", input_ids=ids, attention_mask=mask)
        np.save(result / f"{part}_labels.npy", np.array(labels, int))


if __name__ == "__main__":
    main()
