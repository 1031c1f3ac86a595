import math
import sys
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from elbowroom.errors import InputError
from elbowroom.simulation.circumstances import SeenDriver
from elbowroom.simulation.host import Feature
from elbowroom.simulation.learn import choice
from elbowroom.simulation.learn.choice import choose
from elbowroom.simulation.options import Model
from elbowroom.simulation.world import world_of
from tests.unit.simulation.made import trace

HOT = np.array([[0.69 * (one is Feature.CPU) + (one is Feature.CROWDING) for one in Feature]])


def runs(slowdown, count=12, drawn=True, size=1):
    """Half are steered to the calm node. The others are put on the hot one, or on either if `drawn`."""
    random, made = Random(0), []
    for number in range(count):
        is_steered = bool(number % 2)
        node = "calm" if is_steered or (drawn and number % 6 == 0) else "hot"
        how = {"is_steered": is_steered, "drawn": drawn and not is_steered, "driver": SeenDriver()}
        run = trace(f"etl-{number}", (node,), tasks=(40,), seconds=20, at=1000 * number, **how)
        work = [size * random.lognormvariate(0, 0.15) * (slowdown if node == "hot" else 1) for _ in range(40)]
        launched = [20 + sum(work[:at]) for at in range(40)]
        made.append(replace(run, stages=[replace(run.stages[0], seconds=work, launched=launched)]))
    return made


def on_the_hot_node(chosen):
    return math.exp(chosen.slowdown.logarithms(HOT)[0])


@pytest.mark.parametrize("model", [Model.LINEAR, Model.NEURAL])
@pytest.mark.parametrize("slowdown", [1.3, 3])
def test_both_forms_find_a_slowdown_that_admission_would_get_wrong(model, slowdown):
    assert on_the_hot_node(choose(world_of(runs(slowdown)), only=model)) == pytest.approx(slowdown, rel=0.1)


@pytest.mark.parametrize(("slowdown", "winners"), [(1, {Model.REPLAY}), (3, {Model.LINEAR, Model.NEURAL})])
def test_whichever_is_best_on_held_out_runs_is_used(slowdown, winners):
    chosen = choose(world_of(runs(slowdown)))
    assert chosen.model in winners
    assert chosen.errors.keys() == set(Model)
    assert (chosen.is_identified, chosen.warnings) == (True, [])


def test_no_model_is_scored_on_a_run_that_it_was_fitted_to(monkeypatch):
    fitted, fit = [], choice.fit_linear
    monkeypatch.setattr(choice, "fit_linear", lambda sample: fitted.append(set(sample.run)) or fit(sample))
    choose(world_of(runs(3)), only=Model.LINEAR)
    *folds, whole = fitted
    assert sorted(run for fold in folds for run in whole - fold) == sorted(whole)


def test_a_larger_input_is_not_taken_for_a_slower_node():
    small = [replace(one, input_size=1) for one in runs(2)]
    large = [one for one in runs(2, size=4) if not one.circumstances.is_steered]
    later = [
        replace(
            one, name=f"{one.name}-large", input_size=4, circumstances=replace(seen, submitted=seen.submitted + 1e5)
        )
        for one in large
        for seen in [one.circumstances]
    ]
    assert on_the_hot_node(choose(world_of(small + later), only=Model.LINEAR)) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("traces", "why"),
    [
        (runs(3, drawn=False)[::2], "every run was not steered, which is one policy only"),
        ([replace(one, job=one.name) for one in runs(3, drawn=False)], "no job ran enough tasks under two policies"),
        (runs(3, drawn=False), "under 3 runs had executors placed at random"),
        ([trace(f"etl-{n}", is_steered=bool(n % 2), at=999 * n) for n in range(6)], "met much the same conditions"),
    ],
)
def test_data_that_does_not_identify_the_model_gets_a_warning_and_more_doubt(traces, why):
    chosen = choose(world_of(traces))
    assert not chosen.is_identified
    assert why in chosen.warnings[0]
    assert "placement.randomPercent" in chosen.warnings[0]
    assert chosen.doubt > 2 * choose(world_of(runs(3)), only=Model.LINEAR).doubt


def test_a_trained_model_cannot_be_asked_for_with_one_policy():
    with pytest.raises(InputError, match="the linear model needs a job that ran under two policies"):
        choose(world_of([trace()]), only=Model.LINEAR)


def test_without_the_extra_the_other_models_still_compete(monkeypatch):
    monkeypatch.setitem(sys.modules, "autograd", None)
    chosen = choose(world_of(runs(3)))
    assert chosen.model is Model.LINEAR
    assert chosen.warnings == ["The neural model was not tried: it needs Elbowroom's `simulate` extra."]
