"""A webhook that fills executors' defaults as Kubeflow's does, and whose name puts it before ours."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from lab.processes import wait_for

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
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Filler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.cleanups += [server.server_close, server.shutdown]
    rule = {"apiGroups": ["sparkoperator.k8s.io"], "apiVersions": ["*"], "resources": ["sparkapplications"]}
    bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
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
