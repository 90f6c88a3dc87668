"""Downloads a sentence model into Hugging Face's cache, and checks that it works. With no name, the default one."""

import sys

from outrider_core.settings import EmbedderSettings
from outrider_server.runtime.sentence_model import SentenceModel

if __name__ == "__main__":
    name = next(iter(sys.argv[1:]), "") or EmbedderSettings().model
    if not SentenceModel(name).embed("Please review the draft."):
        sys.exit(f"{name} gave no vector")
