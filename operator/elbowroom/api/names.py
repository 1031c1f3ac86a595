"""The names of the annotations, labels, objects and kinds that Elbowroom uses."""

import hashlib
import re

from msgspec import Struct

GROUP = "elbowroom.io"
VERSION = "v1alpha1"

# Annotations that users set.
JOB = f"{GROUP}/job"
INPUT_SIZE = f"{GROUP}/input-size"
DEADLINE = f"{GROUP}/deadline"
IGNORE = f"{GROUP}/ignore"
TUNE = f"{GROUP}/tune"
GOAL = f"{GROUP}/goal"
SAFE_TO_RERUN = f"{GROUP}/safe-to-rerun"

# Annotations that Elbowroom sets.
PREDICTED_RUNTIME = f"{GROUP}/predicted-runtime"
INTERFERENCE_RISK = f"{GROUP}/interference-risk"
EXPECTED_SLOWDOWN = f"{GROUP}/expected-slowdown"  # The risk's `slowdown`, such as 1.4. Absent if negligible.
CAUSED_SLOWDOWN = f"{GROUP}/caused-slowdown"  # The risk's `causedSlowdown`. Absent if negligible.
DIAGNOSIS = f"{GROUP}/diagnosis"
DIAGNOSIS_NAME = f"{GROUP}/diagnosis-name"  # The SparkDiagnosis that the annotation above summarises.
CONTENDED_RESOURCES = f"{GROUP}/contended-resources"  # The resources whose contention slows this run, as in `cpu disk`.
ADMISSION = f"{GROUP}/admission"
HELD_UNTIL = f"{GROUP}/held-until"  # Marks `spec.suspend` as a hold that Elbowroom set.
WAS_HELD = f"{GROUP}/was-held"  # Set when Elbowroom releases its hold.
ADDED_SETTINGS = f"{GROUP}/added-settings"
DEFAULTED = f"{GROUP}/defaulted"
TUNED = f"{GROUP}/tuned"
TUNING = f"{GROUP}/tuning"

# A label on a trial copy. Its value is the name of the original application.
PROBE = f"{GROUP}/probe"

# Labels that administrators put on nodes.
AUTOSCALED = f"{GROUP}/autoscaled"

# A label with which a pod's owner allows its CPU to be capped at its request. Its value must be "true".
ALLOW_CPU_CAP = f"{GROUP}/allow-cpu-cap"
# A label on the chart's placeholder pods, whose CPU request is lent to starved executors.
CPU_RESERVE = f"{GROUP}/cpu-reserve"
KUEUE_QUEUE, KUEUE_MANAGED = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/managed"
KUEUE_DEFAULT_QUEUE = "default"  # Kueue puts a job that names no queue in its namespace's LocalQueue of this name.

# A label with a different value on each node. It is set while a policy places executors at random.
LOT = f"{GROUP}/lot"

# Labels on Spark's pods.
SPARK_ROLE = "spark-role"
SPARK_APPLICATION_ID = "spark-app-selector"
SPARK_APPLICATION_NAME = "spark-app-name"
SPARK_EXECUTOR_ID = "spark-exec-id"
BOTTLENECK = f"{GROUP}/bottleneck"
RIGHT_SIZED = f"{GROUP}/right-sized"  # The CPU request that the pod had before the webhook lowered it.
PLACED_AT_RANDOM = f"{GROUP}/placed-at-random"  # The `LOT` value of the node that was drawn.
WOULD_STEER = f"{GROUP}/would-steer"  # The webhook's answer to the dry run that precedes an eviction.

INSTANCE_TYPE = "node.kubernetes.io/instance-type"

# The first ConfigMap and the Lease, in Elbowroom's own namespace, through which the controller informs the webhook.
NODE_LOAD = "elbowroom-node-load"
# This ConfigMap exists while Elbowroom is paused. It is not part of the chart, so a sync does not remove it.
PAUSE_CONFIG_MAP = "elbowroom-pause"
RESIZES_CONFIG_MAP = "elbowroom-resizes"
LEADER_LEASE = "elbowroom-controller"
CERTIFICATE_SECRET = "elbowroom-webhook-tls"
WEBHOOK_SERVICE = "elbowroom-webhook"
# The MutatingWebhookConfigurations.
APPLICATION_WEBHOOK, EXECUTOR_WEBHOOK = "elbowroom-applications", "zz-elbowroom-executors"

MAX_JOB_NAME_LENGTH = 253


class ResourceKind(Struct, frozen=True):
    """Identifies a kind of object to the API server."""

    api_version: str
    kind: str
    plural: str


SPARK_POLICY = ResourceKind(f"{GROUP}/{VERSION}", "SparkPolicy", "sparkpolicies")
SPARK_DIAGNOSIS = ResourceKind(f"{GROUP}/{VERSION}", "SparkDiagnosis", "sparkdiagnoses")
SPARK_PROFILE = ResourceKind(f"{GROUP}/{VERSION}", "SparkProfile", "sparkprofiles")
KUBEFLOW_APPLICATION = ResourceKind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications")
APACHE_APPLICATION = ResourceKind("spark.apache.org/v1", "SparkApplication", "sparkapplications")
LOCAL_QUEUE = ResourceKind("kueue.x-k8s.io/v1beta2", "LocalQueue", "localqueues")
POD = ResourceKind("v1", "Pod", "pods")
NODE = ResourceKind("v1", "Node", "nodes")
NAMESPACE = ResourceKind("v1", "Namespace", "namespaces")
RESOURCE_QUOTA = ResourceKind("v1", "ResourceQuota", "resourcequotas")
LIMIT_RANGE = ResourceKind("v1", "LimitRange", "limitranges")
EVENT = ResourceKind("v1", "Event", "events")
CONFIG_MAP = ResourceKind("v1", "ConfigMap", "configmaps")
SECRET = ResourceKind("v1", "Secret", "secrets")
SERVICE_ACCOUNT = ResourceKind("v1", "ServiceAccount", "serviceaccounts")
SERVICE = ResourceKind("v1", "Service", "services")
CRD = ResourceKind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
DEPLOYMENT = ResourceKind("apps/v1", "Deployment", "deployments")
MUTATING_WEBHOOK_CONFIGURATION = ResourceKind(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
)
LEASE = ResourceKind("coordination.k8s.io/v1", "Lease", "leases")


def object_name(text: str, identity: str) -> str:
    """A valid object name that resembles `text` and is different for each `identity`."""
    readable = re.sub(r"[^a-z0-9]+", "-", text.lower())[:52].strip("-") or "job"
    return f"{readable}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:10]}"


def to_label_value(name: str) -> str:
    """Shortens an object's name to a valid label value."""
    return name[:63].rstrip("-.")


def profile_name(job: str) -> str:
    return object_name(job, job[:MAX_JOB_NAME_LENGTH])
