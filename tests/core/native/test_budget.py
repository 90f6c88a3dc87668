import random

import pytest

from outrider_core.native import budget as native
from tests.reference import budget as reference


def family(module):
    root = module.Budget("root", None)
    child = module.Budget("child", root)
    return [root, child, module.Budget("sibling", root), module.Budget("grandchild", child)]


@pytest.mark.parametrize("scale", [1, 10**16])
@pytest.mark.parametrize("seed", range(5))
def test_a_tree_of_budgets_agrees_with_the_reference(seed, scale):
    rng = random.Random(seed)
    pairs = list(zip(family(native), family(reference), strict=True))

    def amounts(count, least):
        return tuple(rng.choice([0, rng.randint(least, 60) * scale]) for _ in range(count))

    for _ in range(1_000):
        method, *arguments = rng.choice(
            [
                ("set_limits", tuple(rng.choice([None, 0, rng.randrange(200) * scale]) for _ in range(4))),
                ("hold", *amounts(2, -60)),
                ("spend", rng.choice("ab"), rng.choice("mn"), amounts(rng.randint(0, 10), -60)),
                ("shortfalls", *amounts(4, 0)),
                ("nearly_spent", rng.random()),
            ]
        )
        ours, theirs = rng.choice(pairs)
        assert getattr(ours, method)(*arguments) == getattr(theirs, method)(*arguments)
        ours, theirs = rng.choice(pairs)
        for view in ("remaining", "spent", "held", "lines"):
            assert getattr(ours, view)() == getattr(theirs, view)()


def test_counters_saturate_instead_of_wrapping_round():
    budget = native.Budget("t", None)
    budget.set_limits((100, None, None, None))
    for _ in range(5):
        budget.spend("a", "", (2**63 - 1,))
        budget.hold(2**63 - 1, 0)
    assert budget.shortfalls(2**63 - 1, 0, 0, 0) == (("t", 0, False),)
    assert budget.remaining()[0] == 0
