"""Every threshold that a config cannot set. `settings` has those that it can."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Thresholds:
    # Telling a rewording from the next item of a batch.
    reworded_share: float = 0.08  # of a text's length, by which its small words differ in a rewording
    new_word_share: float = 0.2  # of its words of substance, that a rewording may bring in
    template_share: float = 0.7  # of a template's terms, that the values filled into it may make up
    leniency: float = 0.15  # taken off `text_similarity` where the other side is known to repeat
    related: float = 0.45  # the cosine of two texts that are about the same thing
    few_words: int = 3  # of substance: a name, a verdict or an acknowledgement
    long_text: int = 40  # words: a draft, or a page

    # Talk that brings hardly any new words.
    news_share: float = 0.6  # a message with more new terms than this ends a stall
    stale_share: float = 0.35  # a stall's messages average no more new terms than this
    stall_rounds: int = 2  # that a stall gets beyond `near_repeats`
    words_per_courtesy: int = 8

    # Tools.
    short_result: int = 160  # bytes
    page_lines: int = 8  # a result with fewer lines may only confirm that the call was carried out
    noise_share: float = 0.25  # of a result's lines or words, that may change without its being new
    stale_factor: int = 3  # times `near_repeats`: the results in a row that may show nothing new
    jitter: int = 16  # how far the numbers of a position may wander
    waiting_seconds: float = 20.0  # between two calls that get the same short answer


T = Thresholds()
