import pytest
import yaml

from elbowroom.api.crds import crd_files
from tests.paths import CHECKOUT


@pytest.mark.parametrize("directory", ["crds", "charts/elbowroom/crds"])
def test_the_crds_are_as_make_generate_leaves_them(directory):
    assert {path.name: path.read_text() for path in (CHECKOUT / directory).iterdir()} == crd_files()


def test_every_field_has_a_description_for_kubectl_explain():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            if "description" not in field:
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    for text in crd_files().values():
        schema = yaml.safe_load(text)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert set(undescribed(schema, "")) == {".apiVersion", ".kind", ".metadata"}
