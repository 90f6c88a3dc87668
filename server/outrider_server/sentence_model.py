"""A sentence model on onnxruntime (extra `semantic`). Loading and embedding block, so both belong on a thread."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

MAX_TOKENS = 256
# A model reads only a few hundred tokens, so a long text is represented by pieces from across it.
PIECES = 4
PIECE_LENGTH = 240


class SentenceModel:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on Hugging Face, with `tokenizer.json` and `onnx/model.onnx`."""
        self._tokenizer = Tokenizer.from_file(_find(model, "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        options = SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are the agents'
        self._session = InferenceSession(_find(model, "onnx/model.onnx"), options, ["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]

    def embed(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(_sample(text)).ids], dtype=np.int64)
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: offered[name] for name in self._inputs})[0][0]
        vector: list[float] = (output.mean(axis=0) if output.ndim == 2 else output).tolist()
        return vector


def _find(model: str, name: str) -> str:
    folder = Path(model).expanduser()
    if not (folder.is_dir() or model.startswith(("/", ".", "~"))):
        return str(hf_hub_download(model, name))
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return str(path)
    raise FileNotFoundError(f"{folder / name} does not exist")


def _sample(text: str) -> str:
    if len(text) <= PIECES * PIECE_LENGTH:
        return text
    stride = (len(text) - PIECE_LENGTH) // (PIECES - 1)
    return " ".join(text[start : start + PIECE_LENGTH] for start in range(0, PIECES * stride, stride))
