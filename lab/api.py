"""A minimal client for the lab's API server, with administrator credentials.

It shares no code with the product that it checks.
"""

import json
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

from lab.layout import Layout

APPLICATIONS = "/apis/sparkoperator.k8s.io/v1beta2"


class KubeApi:
    def __init__(self, layout: Layout, url: str) -> None:
        self._url = url
        context = ssl.create_default_context(cafile=layout.keys / "ca.crt")
        context.load_cert_chain(layout.keys / "admin.crt", layout.keys / "admin.key")
        no_proxy = urllib.request.ProxyHandler({})
        self._opener = urllib.request.build_opener(no_proxy, urllib.request.HTTPSHandler(context=context))

    def call(self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Any:
        """Sends a request and returns the decoded response, or None for a 404. PATCH is a JSON merge patch."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self._url + path, data, {"Content-Type": content_type, **(headers or {})}, method=method
        )
        try:
            with self._opener.open(request, timeout=30) as reply:
                return json.load(reply) if reply.headers.get_content_type() == "application/json" else reply.read()
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return None
            error.add_note(error.read().decode())
            raise

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def items(self, path: str) -> list[dict[str, Any]]:
        return list((self.get(path) or {"items": []})["items"])

    def is_ready(self) -> bool:
        try:
            return bool(self.get("/readyz"))
        except OSError:
            return False
