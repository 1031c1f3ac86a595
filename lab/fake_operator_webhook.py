"""The fake operator's admission webhook: sets an application's defaults, and applies its spec to its pods.

These fields cannot go in a pod template. The real webhook applies them after Spark has built the pod, which decides the
order of containers, volumes and variables, and what replaces what.
"""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from lab import operator_webhooks
from lab.api import APPLICATIONS, KubeApi
from lab.layout import BRIDGE_ADDRESS, Layout
from lab.spark_submit import LOCAL_DIR_PREFIX, container_name

# From a field of `spec.driver` or `spec.executor` to the field of the pod that it extends or replaces.
_EXTENDED_IN_POD = {
    "sidecars": "containers",
    "initContainers": "initContainers",
    "tolerations": "tolerations",
    "hostAliases": "hostAliases",
}
_REPLACED_IN_POD = {
    "affinity": "affinity",
    "dnsConfig": "dnsConfig",
    "podSecurityContext": "securityContext",
    "schedulerName": "schedulerName",
    "shareProcessNamespace": "shareProcessNamespace",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
}
_EXTENDED_IN_CONTAINER = ("env", "envFrom", "ports")
_REPLACED_IN_CONTAINER = ("lifecycle", "securityContext")


def set_defaults(application: dict[str, Any]) -> None:
    if application.get("status", {}).get("applicationState", {}).get("state", "") not in ("", "INVALIDATING"):
        return
    spec = application["spec"]
    spec.setdefault("mode", "cluster")
    spec.setdefault("restartPolicy", {}).setdefault("type", "Never")
    defaults = [(role, *default) for role in ("driver", "executor") for default in (("cores", 1), ("memory", "1g"))]
    if spec.get("dynamicAllocation", {}).get("enabled"):
        spec["dynamicAllocation"].setdefault("shuffleTrackingEnabled", True)
    else:  # Also where `sparkConf` turns dynamic allocation on, which the real operator does not notice.
        defaults.append(("executor", "instances", 1))
    for role, field, value in defaults:
        if f"spark.{role}.{field}" not in spec.get("sparkConf", {}):
            spec.setdefault(role, {}).setdefault(field, value)


def mutate_pod(pod: dict[str, Any], application: dict[str, Any]) -> None:
    role, spec = pod["metadata"]["labels"]["spark-role"], pod["spec"]
    requested = application["spec"][role]
    container = next(container for container in spec["containers"] if container["name"] == container_name(role))
    for field in _EXTENDED_IN_CONTAINER:
        container.setdefault(field, []).extend(requested.get(field, []))
    container.update({field: requested[field] for field in _REPLACED_IN_CONTAINER if field in requested})
    for field, target in _EXTENDED_IN_POD.items():
        spec.setdefault(target, []).extend(requested.get(field, []))
    spec.update({target: requested[field] for field, target in _REPLACED_IN_POD.items() if field in requested})
    spec.setdefault("nodeSelector", {}).update(requested.get("nodeSelector", {}))
    if "priorityClassName" in requested:  # The API server recomputes the other two.
        spec.update(priorityClassName=requested["priorityClassName"], priority=None, preemptionPolicy=None)
    if scheduler := application["spec"].get("batchScheduler"):
        spec["schedulerName"] = scheduler
    volumes = {volume["name"]: volume for volume in application["spec"].get("volumes", [])}
    mounts = [
        mount
        for mount in requested.get("volumeMounts", [])
        if mount["name"] in volumes and not mount["name"].startswith(LOCAL_DIR_PREFIX)
    ]
    container.setdefault("volumeMounts", []).extend(mounts)
    spec.setdefault("volumes", []).extend({mount["name"]: volumes[mount["name"]] for mount in mounts}.values())


def serve(layout: Layout, api: KubeApi) -> None:
    """Starts serving in the background, and registers with the API server."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            response = {"uid": request["uid"], "allowed": True}
            if self.path.startswith("/mutate"):
                response |= _mutation(request, api)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": response}).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(layout.keys / "spark-operator.crt", layout.keys / "spark-operator.key")
    server = ThreadingHTTPServer((BRIDGE_ADDRESS, operator_webhooks.PORT), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    operator_webhooks.register(api, base64.b64encode((layout.keys / "ca.crt").read_bytes()).decode())


def _mutation(request: dict[str, Any], api: KubeApi) -> dict[str, Any]:
    admitted = request["object"]
    if admitted["kind"] == "SparkApplication":
        set_defaults(admitted)
    else:
        name = admitted["metadata"]["labels"]["sparkoperator.k8s.io/app-name"]
        application = api.get(f"{APPLICATIONS}/namespaces/{request['namespace']}/sparkapplications/{name}")
        if not application:
            return {"allowed": False, "status": {"message": f"SparkApplication {name} was not found"}}
        mutate_pod(admitted, application)
    patch = [{"op": "replace", "path": "/spec", "value": admitted["spec"]}]
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
