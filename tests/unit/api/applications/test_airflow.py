import pytest

from elbowroom.api.applications.airflow import label_value
from tests.builders import application

# What make_safe_label_value gives in Airflow's Kubernetes provider 12.0.0.
AS_AIRFLOW_DOES = {
    "scheduled__2026-12-27T00:00:00+00:00": "scheduled__2026-12-27T0000000000-ff1285f12",
    "manual__2026-12-27T09:15:02.123456+00:00": "manual__2026-12-27T091502.1234560000-0c817db7a",
    "asset_triggered__2026-12-27T09:15:02.123456+00:00_AbCdEfGh": (
        "asset_triggered__2026-12-27T091502.1234560000_AbCdEfG-509d4300c"
    ),
    "Group.load_orders": "Group.load_orders",
    "_private-": "private-88f6be99e",
    "größe": "gre-fdbb3a562",
    "x" * 63: "x" * 63,
    "x" * 64: "x" * 53 + "-c1bb4f81d",
    "a, b=c": "abc-d1ea1d66e",
}


@pytest.mark.parametrize(("raw", "label"), AS_AIRFLOW_DOES.items())
def test_ids_become_the_labels_that_airflow_makes(raw, label):
    assert label_value(raw) == label
    assert label_value(label) == label


def test_an_id_with_no_usable_character_still_gives_a_valid_label():
    assert label_value("売上").isalnum()
    assert label_value("売上") != label_value("在庫")


def test_the_drivers_labels_win_and_a_task_that_is_not_mapped_has_no_index():
    annotations = {"dag_id": "stale", "run_id": "a:b", "map_index": "-1", "try_number": ""}
    app = application(annotations=annotations, driver={"labels": {"dag_id": "sales", "team": "etl"}})
    assert app.airflow_labels == {"dag_id": "sales", "run_id": label_value("a:b")}
