"""Made-up documents that between them take every branch of the pipeline."""

from typing import Any

# Document n + SHAPES takes the same route as document n.
SHAPES = 60

_TEXTS = (
    "Invoice from ACME to GLOBEX. Paper 120. Toner 340. PAID",
    "Contract of INITECH and HOOLI. The fee is 48000. The term is 24 months. Notice takes 3 months",
    "Letter from UMBRELLA. Our office has moved",
    "Rechnung from WONKA to ACME. Cocoa 15200. Sugar 800",
)


def document(number: int) -> dict[str, Any]:
    shape = number % SHAPES
    text = {7: "", 13: "You have won a prize"}.get(shape, _TEXTS[shape % len(_TEXTS)])
    return {
        "file": f"{number}.{'tiff' if shape % 3 == 0 else 'txt'}",
        "text": text,
        "sheets": 80 if shape == 9 else 2,
        # Each one costs a trip back through merging and review.
        "smudges": {5: 1, 10: 2}.get(shape % 15, 0),
    }
