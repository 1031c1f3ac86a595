"""A webhook that fills executors' defaults as Kubeflow's does, and whose name puts it before ours."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.processes import wait_for
from tests.cluster.stand_ins import start_server

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Filler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        executor = {"instances": 1, "cores": 1, "memory": "1g"} | request["object"]["spec"]["executor"]
        patch = base64.b64encode(json.dumps([{"op": "add", "path": "/spec/executor", "value": executor}]).encode())
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch.decode()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())


def fill_defaults_first(world):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Filler)
    start_server(server, world.lab.layout.keys)
    world.cleanups += [server.server_close, server.shutdown]
    rule = {"apiGroups": ["sparkoperator.k8s.io"], "apiVersions": ["*"], "resources": ["sparkapplications"]}
    bundle = base64.b64encode((world.lab.layout.keys / "ca.crt").read_bytes()).decode()
    webhook = {
        "name": "filler.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "objectSelector": {"matchLabels": {"test": world.name}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    world.create(CONFIGURATIONS, {"metadata": {"name": f"a-{world.name}"}, "webhooks": [webhook]})
    wait_for("the filling", lambda: world.dry_run(world.manifest())["spec"]["executor"].get("cores"))
