"""The SparkDiagnosis with which an attempt begins."""

from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.diagnosis import APPLICATION_LABEL, DiagnosisSpec, DiagnosisStatus, SparkDiagnosis, diagnosis_name
from elbowroom.api.meta import ObjectMeta
from elbowroom.controller import record
from elbowroom.kube.outlook import outlook_of
from elbowroom.kube.state import ClusterState
from elbowroom.scheduling.admission.risk import risk_from_annotations

_LONGEST_DIRECTORY = 1000


def open_diagnosis(application: Application, state: ClusterState, now: float) -> SparkDiagnosis:
    """The prediction is made afresh, since it will be scored and the annotation is anyone's to write."""
    prediction, risk = None, risk_from_annotations(application.annotations)
    if not application.state.is_final:  # It is too late to predict a run that has ended.
        outlook = outlook_of(application, state, now)
        prediction, risk = outlook.prediction, risk or outlook.risk
    directory = application.event_log_directory
    return SparkDiagnosis(
        metadata=ObjectMeta(
            name=diagnosis_name(application.name, application.uid, application.submission),
            namespace=application.namespace,
            labels={APPLICATION_LABEL: names.to_label_value(application.name)} | application.airflow_labels,
        ),
        spec=DiagnosisSpec(
            application=application.name,
            application_uid=application.uid,
            submission=application.submission[:100],
            job=application.job[: names.MAX_JOB_NAME_LENGTH],
            input_size=application.user_annotations.input_size,
            event_log_directory=directory and directory[:_LONGEST_DIRECTORY],
        ),
        status=record.changed(DiagnosisStatus(), prediction=prediction, risk=risk),
    )
