"""Each input that has broken a target's property."""

_HUGE = b"0x" + b"f" * 3_900

FAULTS = {
    "conditions": [_HUGE],
    "config": [
        b"stages: {A: [{goto: DONE, attempts: %s}]}" % _HUGE,
        b"stages: {A: [{goto: DONE, condition: %s > ctx.budget.remaining}]}" % _HUGE,
        b"'[word]': 1",
        b"profiles: {'[key]': {x: 1}}",
    ],
}
