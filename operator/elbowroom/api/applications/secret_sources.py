"""Finds the places in a SparkApplication that may hold a secret, and names them like Spark settings."""

from collections.abc import Iterator

from elbowroom.api.applications.kubeflow_fields import Container, Role, Spec
from elbowroom.api.conf.secrets import as_settings, holding_secrets


def secret_sources(spec: Spec) -> dict[str, str]:
    """Returns the settings, variables, options, arguments and URLs from which `secrets_of` collects values."""
    stated = {f"spark.hadoop.{name}": value for name, value in spec.hadoop_conf.items()}
    stated |= as_settings("spec.arguments", spec.arguments)
    stated |= as_settings(
        "spec.deps", [spec.main_application_file, *(url for urls in spec.deps.values() for url in urls)]
    )
    stated |= _of_role("spec.driver", spec.driver)
    stated |= _of_role("spec.executor", spec.executor)
    return holding_secrets(stated | spec.spark_conf)


def _of_role(prefix: str, role: Role) -> Iterator[tuple[str, str]]:
    pod = role.template.spec
    yield f"{prefix}.javaOptions", role.java_options
    for field, values in (
        ("envVars", role.env_vars),
        ("annotations", role.annotations),
        ("template.annotations", role.template.metadata.annotations),
    ):
        yield from ((f"{prefix}.{field}.{name}", value) for name, value in values.items())
    own = Container(env=role.env)
    for index, container in enumerate(
        [own, *role.sidecars, *role.init_containers, *pod.containers, *pod.init_containers]
    ):
        yield from as_settings(f"{prefix}.{index}.args", [*container.command, *container.args]).items()
        yield from ((f"{prefix}.{index}.env.{variable.name}", variable.value) for variable in container.env)
