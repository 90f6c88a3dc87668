import math
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from outrider_core.rules.shared import Invalid
from outrider_core.settings import Price, Settings
from tests.core.harness import Harness


def space(prices=None, money=None, **settings):
    rates = {name: Price(Decimal(rate), Decimal(rate)) for name, rate in (prices or {}).items()}
    core = Harness(Settings(prices=rates, **settings))
    core.open_task(name="t", limits={"tokens": 10**12, "cost_micros": money})
    return core


@pytest.mark.parametrize(
    ("held", "answered", "rate"),
    [
        ("gpt-5-pro", "gpt-5-pro-2025-10-06", 12),
        ("gpt-5-pro", "gpt-5-pro-preview-3", 12),
        ("", "openai/gpt-5-pro-20251006", 12),
        ("claude-x-latest", "claude-x-20250101", 7),
        ("gpt-5-pro", "gpt-5-mini", 1),
        ("gpt-5-pro", "unknown", 12),
    ],
)
def test_an_exact_name_beats_a_pattern_unless_another_model_answered(held, answered, rate):
    core = space({"gpt-5-pro": 12, "gpt-5*": 1, "claude-x-latest": 7, "claude-*": 2})
    hold = core.reserve(task="t", tokens=10, model=held).hold
    assert core.settle(task="t", hold=hold, input_tokens=10, model=answered).cost_micros == 10 * rate


@pytest.mark.parametrize("tier", ["", "flex", "priority", "fast"])
@pytest.mark.parametrize("given", [10_000, 400_000])
@pytest.mark.parametrize("maker", ["openai", "anthropic"])
def test_built_in_prices_agree_with_the_tables_own_sums(maker, given, tier):
    core, (provider,) = space(), (it for it in providers if it.id == maker)
    billing = {"cache_write_tokens": 2_000, "cache_write_1h_tokens": 500, "web_searches": 2}
    counts = {"input_tokens": given, "output_tokens": 777}
    usage = genai_prices.Usage(**counts, cache_read_tokens=3_000, **billing)
    ours, theirs = {}, {}
    for name in [model.id for model in provider.models if model.is_match(model.id)]:
        bill = genai_prices.calc_price(
            usage, name, provider_id=maker, price_context={"service_tier": tier, "speed": tier}
        )
        if bill.model_price.input_mtok is not None:
            theirs[name] = math.ceil(bill.total_price * 10**6)
            charged = core.charge(task="t", model=name, cached_tokens=3_000, billing=billing | {"tier": tier}, **counts)
            ours[name] = charged.cost_micros
    assert ours == theirs
    assert len(ours) > 20


@pytest.mark.parametrize(
    ("prices", "wanted", "is_priced"),
    [({}, None, True), ({}, False, False), ({"m": 1}, None, False), ({"m": 1}, True, True)],
)
def test_the_table_fills_a_configs_gaps_only_if_it_says_so(prices, wanted, is_priced):
    core = space(prices, built_in_prices=wanted)
    core.charge(task="t", model="gpt-4o", input_tokens=1_000)
    (line,) = core.get_cost(task="t").lines
    assert (line.cost_micros, line.unpriced_tokens) == ((2_500, 0) if is_priced else (0, 1_000))


def test_under_a_limit_on_money_an_unknown_model_is_not_free():
    core = space(money=10**6)
    assert core.settle(task="t", unheld=True, model="mystery", input_tokens=1_000).cost_micros >= 75_000
    assert core.get_task(task="t").status.unpriced_tokens == 1_000


@pytest.mark.parametrize(
    "billing",
    [{"cache_write_tokens": 11}, {"cache_write_1h_tokens": 1}, {"audio_output_tokens": 1}, {"web_searches": -1}],
)
def test_billing_that_does_not_add_up_is_invalid(billing):
    with pytest.raises(Invalid, match="billing"):
        space().charge(task="t", model="gpt-4o", input_tokens=10, billing=billing)
