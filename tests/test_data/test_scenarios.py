"""What each scenario writes and asks, alone and in training."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from toyformer import InputError, Scenario, load_model
from toyformer.config import Recipe
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.scenarios import make_scenario
from toyformer.demos import recall
from toyformer.support.randomness import generator, unit_vectors
from toyformer.tasks import make_task

pytestmark = pytest.mark.usefixtures("undrawn")


@given(count=st.integers(1, 60), seed=st.integers(0, 99))
def test_recent_and_overwrite(count, seed):
    random, few = generator("test", seed), min(count, 8)
    keys = unit_vectors(random, count, 4)
    written, asked = make_scenario("recent").arrange_batch(keys, random)
    assert (written.equal(keys), asked.tolist()) == (True, list(range(count - few, count)))
    written, asked = make_scenario("overwrite").arrange_batch(keys, random)
    latest = {tuple(key.tolist()): position for position, key in enumerate(written)}
    assert (len(written), len(latest)) == (count, few)
    assert sorted(asked.tolist()) == sorted(latest.values())


@pytest.mark.parametrize("scenario", ["all", "recent", "overwrite", "needles"])
def test_the_answer_is_the_last_glyph_written_under_the_query(scenario):
    recipe = Recipe(charset="kana", scenario=scenario, memories=[16], train_memories=32)
    task = make_task(recipe, load_glyph_set(recipe))
    exam, pixels = task.eval_batch("test", 16, 64), task.glyphs.pixels
    assert exam.target_rows.numel() >= 64
    for (queries, keys, stored), wanted in [
        task.batch(generator("test")),
        (exam.inputs, pixels[exam.target_rows]),
        (task.prompt("あいあ", 16, 0), pixels[task.glyphs.rows("あいあ")][None]),
    ]:
        stored = stored if stored.is_floating_point() else pixels[stored]  # exams give rows
        same = (queries[:, :, None] == keys[:, None]).all(-1)
        last = (same * torch.arange(1, keys.shape[1] + 1)).argmax(-1)
        assert stored[torch.arange(len(keys))[:, None], last].equal(wanted)


@dataclass(frozen=True)
class Oldest(Scenario):
    count: int = 2

    def arrange(self, keys, random):
        return keys, torch.arange(self.count)


@pytest.mark.parametrize("task", ["context", "causal"])
def test_a_users_scenario_trains_and_opens(tiny, task):
    model = load_model(tiny(task=task, scenario=Oldest(3)).folder)
    assert model.task.eval_batch("test", 8, 8).target_positions.unique().tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="asks for 3 of the memories"):
        model.draw("あいうえ")


class Listed(Scenario):
    def __init__(self, options):
        self.options = options

    def arrange(self, keys, random):
        return keys, self.options["asked"]


def test_a_scenario_that_holds_a_dict_works_in_training_and_in_a_demo(tiny):
    second, third = Listed({"asked": [1]}), Listed({"asked": [2]})
    folders = [tiny(scenario=scenario).folder for scenario in (second, third)]
    asked = [
        load_model(folder).task.eval_batch("test", 8, 8).target_positions for folder in folders
    ]
    assert [positions.unique().tolist() for positions in asked] == [[1], [2]]

    flags = {"charset": "kana", "stores": "window:size=2:beta=30", "memories": 4}
    tables = [recall.run(scenario=scenario, **flags).table for scenario in (second, third)]
    assert [table["exact"].item() for table in tables] == [0, 1]


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda keys: keys, "did not return"),
        (lambda keys: (keys[:2], [0]), r"shape \(\d+, 16\).*\(2, 16\)"),
        (lambda keys: (keys, [len(keys)]), r"position \d+, but the positions run from 0 to"),
        (lambda keys: (keys, [-1]), "position -1"),
        (lambda keys: (keys, [0.5]), "tensor of integers"),
        (lambda keys: (keys, [[0]]), "1-D tensor"),
        (lambda keys: (keys, [0, 0]), "twice"),
        (lambda keys: (keys / 0, [0]), "finite"),
    ],
)
def test_a_wrong_scenario_is_refused_before_any_training(tiny, arrange, cause):
    wrong = type("Wrong", (Scenario,), {"arrange": lambda self, keys, random: arrange(keys)})
    with pytest.raises(InputError, match=cause):
        tiny(scenario=wrong())
    assert not list(Path().iterdir())


@pytest.mark.parametrize("count", [1, 8, 50])
def test_needles_are_the_unmarked_keys(count):
    keys = unit_vectors(generator("keys"), 3, count, 16)
    written, asked = make_scenario("needles").arrange_batch(keys, generator("needles"))
    is_needle = torch.zeros(3, count).scatter(1, asked, 1)
    assert is_needle.sum(1).tolist() == [min(8, count)] * 3
    assert torch.equal(written[..., 0], 0.5 * (1 - is_needle))
    assert torch.allclose(written.norm(dim=-1), torch.ones(3, count))
