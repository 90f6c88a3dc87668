"""The fuzzers' properties, on seeded edits of their starting inputs and on each input that ever broke one."""

import importlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider_server.config import ConfigError, load
from tests.fuzz.faults import FAULTS
from tests.fuzz.targets import NAMES

TARGETS = {name: importlib.import_module(f"tests.fuzz.targets.{name}") for name in NAMES}


@st.composite
def edited(draw, target):
    data = draw(st.sampled_from(target.SEEDS))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data) + 1)))
        piece = draw(st.sampled_from(target.WORDS) | st.binary(max_size=2))
        data = data[:start] + piece + data[start + draw(st.sampled_from([0, 1, len(piece)])) :]
    return data


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_the_property_holds_for_edited_inputs(name, data):
    TARGETS[name].check(data.draw(edited(TARGETS[name])))


@pytest.mark.parametrize("name", NAMES)
def test_the_property_holds_for_the_seeds_and_for_past_faults(name):
    for data in (*TARGETS[name].SEEDS, *FAULTS.get(name, ())):
        TARGETS[name].check(data)


def test_the_faults_of_a_config_are_refused_with_their_causes(tmp_path):
    causes = ["expected a whole number", "at most 1024 bits", "unknown key '[word]'", "1:22: unknown key 'x'"]
    for data, cause in zip(FAULTS["config"], causes, strict=True):
        (path := tmp_path / "outrider.yaml").write_bytes(data)
        with pytest.raises(ConfigError, match=re.escape(cause)):
            load(path)
