"""Properties of the log reader, the parsers and the patches. The examples are the same in every run."""

import contextlib
import json
import math
import re
from fractions import Fraction
from functools import cache

import jsonpatch
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as some
from kubernetes.utils import parse_quantity as kubernetes_quantity

from elbowroom.api import names
from elbowroom.api.conf.edits import recorded_preset
from elbowroom.api.node_load import Bottleneck
from elbowroom.errors import InputError
from elbowroom.scheduling.admission.mutation import annotation_patch
from elbowroom.scheduling.admission.presets import preset_for
from elbowroom.scheduling.placement.steering import steering_patch
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.units import parse_duration, parse_quantity, parse_size
from tests import builders
from tests.paths import DATA

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
JSON = some.recursive(
    some.none()
    | some.booleans()
    | some.integers()
    | some.floats(allow_nan=False, allow_infinity=False)
    | some.text(max_size=5),
    lambda inner: some.lists(inner, max_size=2) | some.dictionaries(some.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@cache
def recorded():
    with zstandard.open(DATA / "logs/orders-small.zstd") as file:
        return file.read()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("properties") / "log"

    def read_bytes(content):
        path.write_bytes(content)
        return read_run(str(path))

    return read_bytes


@seeded
@given(cuts=some.lists(some.floats(0, 1), max_size=5), ending=some.sampled_from([b"\n", b"\r\n", b"\n\n"]))
def test_a_log_reads_the_same_wherever_its_frames_end(read, cuts, ending):
    text = recorded().replace(b"\n", ending)
    ends = sorted(int(share * len(text)) for share in cuts)
    frames = (zstandard.compress(text[start:end]) for start, end in zip([0, *ends], [*ends, None], strict=True))
    assert read(b"".join(frames)) == read(recorded())


@seeded
@given(share=some.floats(0.5, 0.999))
def test_a_log_that_is_cut_off_gives_the_tasks_so_far(read, share):
    text = recorded()[: int(share * len(recorded()))]
    run = read(text)
    assert not run.complete
    assert len(run.tasks) == recorded()[: len(text) + 1].rpartition(b"\n")[0].count(b"SparkListenerTaskEnd")


@seeded
@given(data=some.data(), value=JSON)
def test_a_log_with_any_value_in_any_field_is_read_or_refused_in_one_line(read, data, value):
    lines = recorded().splitlines()
    number = data.draw(some.integers(0, len(lines) - 1))
    event = part = json.loads(lines[number])
    while isinstance(part[key := data.draw(some.sampled_from(sorted(part)))], dict) and part[key]:
        part = part[key]
    part[key] = value
    lines[number] = json.dumps(event).encode()
    try:
        assert math.isfinite(read(b"\n".join(lines)).seconds)
    except InputError as error:
        assert str(error).isprintable()


@seeded
@given(
    number=some.decimals(0, 10**6, places=3),
    suffix=some.sampled_from(["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E-2"]),
)
def test_a_quantity_means_what_it_does_to_kubernetes(number, suffix):
    assert parse_quantity(f"{number}{suffix}") == pytest.approx(
        float(kubernetes_quantity(f"{number}{suffix}")), rel=1e-12
    )


@seeded
@given(
    count=some.integers(0, 10**6),
    power=some.integers(1, 4),
    form=some.sampled_from(["", "b", "i", "iB"]),
    is_upper=some.booleans(),
)
def test_a_size_is_the_same_however_it_is_spelled(count, power, form, is_upper):
    text = f" {count}{' kmgt'[power]}{form}\r\n"
    assert Fraction(parse_size(text.upper() if is_upper else text)) == count * 1024**power


@seeded
@given(
    text=some.text("0123456789.+-eEkKmMgGiBhs n\u0663\0", max_size=30),
    parse=some.sampled_from([parse_quantity, parse_size, parse_duration]),
)
def test_any_text_gives_a_usable_number_or_a_clear_error(text, parse):
    with contextlib.suppress(InputError):
        assert 0 <= parse(text) < math.inf


TERM = some.builds(
    lambda weight: {"weight": weight, "preference": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}},
    some.integers(1, 100),
)
PREFERENCES = some.fixed_dictionaries(
    {}, optional={"preferredDuringSchedulingIgnoredDuringExecution": some.lists(TERM, max_size=3)}
)
POD_SPECS = some.fixed_dictionaries(
    {},
    optional={
        "affinity": some.none() | some.fixed_dictionaries({}, optional={"nodeAffinity": some.none() | PREFERENCES}),
        "topologySpreadConstraints": some.lists(
            some.just({"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}), max_size=1
        ),
    },
)


@seeded
@given(
    spec=POD_SPECS, needs=some.sets(some.sampled_from(Bottleneck)), spread=some.none() | some.sampled_from(Bottleneck)
)
def test_steering_a_pod_twice_adds_nothing(spec, needs, spread):
    pod = {"metadata": {"labels": {}}, "spec": spec}
    steered = jsonpatch.apply_patch(pod, steering_patch(pod, needs, spread))
    assert steering_patch(steered, needs, spread) == []
    has_light_preference = bool(re.search(r'"weight": [1-4],', json.dumps(pod)))
    assert ("-pressure" in json.dumps(steered)) == (bool(needs) and not has_light_preference)


ANNOTATIONS = some.sampled_from([names.DIAGNOSIS, names.TUNING, names.PREDICTED_RUNTIME])


@seeded
@given(
    old=some.none() | some.dictionaries(ANNOTATIONS, some.text()),
    wanted=some.dictionaries(ANNOTATIONS, some.none() | some.text(min_size=1, max_size=400)),
)
def test_annotating_twice_changes_nothing(old, wanted):
    resource = {"metadata": {} if old is None else {"annotations": old}}
    once = jsonpatch.apply_patch(resource, annotation_patch(resource, wanted))
    assert jsonpatch.apply_patch(once, annotation_patch(once, wanted)) == once


@seeded
@given(
    stated=some.fixed_dictionaries(
        {}, optional={"spark.executor.cores": some.just("2"), "spark.executor.memory": some.sampled_from(["1g", "4Gi"])}
    ),
    defaults=some.fixed_dictionaries(
        {}, optional={"executors": some.integers(1, 3), "cores": some.integers(1, 3), "memory": some.just("2g")}
    ),
)
def test_defaults_override_nothing_and_are_read_back_from_their_annotations(stated, defaults):
    policy = builders.policy("Enforce", defaults=defaults).spec
    preset = preset_for(builders.application(sparkConf=stated), policy, None, bool)
    assert stated.keys().isdisjoint(preset.settings)
    annotations = {name: text for name, text in preset.annotations.items() if text}
    assert recorded_preset(annotations, preset.settings) == preset
