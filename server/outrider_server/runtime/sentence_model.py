"""A sentence model on onnxruntime (extra `semantic`). Loading and embedding block, so a server gives them a thread."""

import importlib.util
from pathlib import Path

from outrider_server.errors import StartupError

MAX_TOKENS = 256
# A model reads only a few hundred tokens, so a long text is represented by pieces from across it.
PIECES = 4
PIECE_LENGTH = 240
# All that is outside its vocabulary looks the same to a model, so past this share unrelated texts would match.
UNKNOWN_SHARE = 0.1


def require_extra() -> None:
    for name in ("onnxruntime", "tokenizers", "huggingface_hub"):
        if not importlib.util.find_spec(name):
            raise StartupError(f"`embedder` needs {name}; in Outrider's folder, run: pip install '.[semantic]'")


class SentenceModel:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name on Hugging Face, with `tokenizer.json` and `onnx/model.onnx`."""
        from onnxruntime import InferenceSession, SessionOptions
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(_find(model, "tokenizer.json"))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        options = SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are the agents'
        self._session = InferenceSession(_find(model, "onnx/model.onnx"), options, ["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]

    def embed(self, text: str) -> list[float] | None:
        """None for a text that the model cannot read, such as Chinese to an English one."""
        import numpy as np

        encoding = self._tokenizer.encode(sample(text))
        words = encoding.special_tokens_mask.count(0)
        if not words or sum(token in self._unknown for token in encoding.ids) > UNKNOWN_SHARE * words:
            return None
        ids = np.array([encoding.ids], dtype=np.int64)
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: offered[name] for name in self._inputs})[0][0]
        vector: list[float] = (output.mean(axis=0) if output.ndim == 2 else output).tolist()
        return vector


def _find(model: str, name: str) -> str:
    folder = Path(model).expanduser()
    if not (folder.is_dir() or model.startswith(("/", ".", "~"))):
        from huggingface_hub import hf_hub_download

        return str(hf_hub_download(model, name))
    for path in (folder / name, folder / Path(name).name):
        if path.is_file():
            return str(path)
    raise FileNotFoundError(f"{folder / name} does not exist")


def sample(text: str) -> str:
    """What the model is given of a text. Sampling a sample changes nothing."""
    if len(text) < PIECES * (PIECE_LENGTH + 1):
        return text
    stride = (len(text) - PIECE_LENGTH) // (PIECES - 1)
    return " ".join(text[start : start + PIECE_LENGTH] for start in range(0, PIECES * stride, stride))
