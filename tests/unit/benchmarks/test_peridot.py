from benchmarks.prediction.peridot import fit_peridot
from tests.unit.prediction.builders import StageSpec, run_of, scan


def test_variable_groups_scale_in_waves_and_the_rest_is_constant():
    runs = [run_of(scan(blocks, 5), StageSpec("save", [seconds])) for blocks, seconds in ((4, 2), (8, 4))]
    model = fit_peridot(runs, [1, 2])
    assert (model.constant_seconds, list(model.variable)) == (10 + 3, [0])
    assert model.seconds(10, cores=16) == 13 + 3 * 5  # 40 tasks take three waves.
