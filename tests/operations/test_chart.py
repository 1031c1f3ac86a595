"""What the chart renders and allows, and what upgrading and uninstalling it does."""

import json
import re
import shutil
import socket
import ssl
from base64 import b64decode

import pytest
import yaml

from elbowroom.api import names
from elbowroom.kube.webhook_config import REVIEWED_RESOURCES
from lab import replay, scenario
from lab.cache import CHECKOUT
from lab.install import CHART, LocalProcess, install_chart, kubeconfig_of, point_webhooks, secret_path
from lab.processes import wait_for
from tests.cluster.commands import command
from tests.cluster.test_enforcement import apply, enforce, is_suspended
from tests.cluster.world import CONTROLLER, condition, refusal_of, settings_for_driver

HOOK = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{names.APPLICATION_WEBHOOK}"
SECRET = f"/api/v1/namespaces/elbowroom/secrets/{names.CERTIFICATE_SECRET}"
RELEASED_CHART = CHECKOUT / "tests/data/chart-9ad592b.tgz"  # Without its CRDs, which Helm does not upgrade.
EVERYTHING = (
    *("networkPolicy.enabled=true", "networkPolicy.apiServer[0].ipBlock.cidr=10.0.0.0/28", "controller.replicas=2"),
    *("monitoring.serviceMonitor=true", "monitoring.prometheusRule=true", "monitoring.dashboard=true"),
    *("logStores.s3.secret=s3", "logStores.s3.region=here", "logStores.gcs.secret=gcs", "logStores.azure.secret=az"),
    *("certificates.certManager=true", "watchedNamespaces={spark}", "controller.podLabels.team=data"),
    "reserve.cpu=2",
)


def template(world, *settings):
    options = [f"--set={one}" for one in ("image.repository=elbowroom", *settings)]
    return world.lab.run("helm", "template", "elbowroom", CHART, "-n", "elbowroom", *options)


def reinstall(world, *settings):
    install_chart(world.lab, "--force-conflicts", "--set=webhook.replicas=0,controller.replicas=0", *settings)


def with_services(world):
    """Takes away the loopback addresses, as if the chart had just been installed."""
    world.lab.kubectl("delete", "mutatingwebhookconfigurations", names.APPLICATION_WEBHOOK, names.EXECUTOR_WEBHOOK)
    world.cleanups.append(lambda: point_webhooks(world.lab, world.webhook.port))


def reinstall_without_loopback(world):
    with_services(world)
    reinstall(world)


def configurations_in(rendered):
    return yaml.safe_dump_all(one for one in yaml.safe_load_all(rendered) if one and "webhooks" in one)


def secret_paths(world):
    """Of both configurations, or None until both have one."""
    paths = [secret_path(world.lab, name) for name in REVIEWED_RESOURCES]
    return paths if all(paths) else None


def restart(world, part, *arguments):
    world.cleanups += [part.start, part.stop]
    part.stop()
    part.start(*arguments)


def bundle(world):
    return world.api.get(HOOK)["webhooks"][0]["clientConfig"].get("caBundle")


def may(world, who, deed):
    return world.lab.run("kubectl", "auth", "can-i", *deed.split(), who).stdout.strip() == "yes"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("webhook.replica=3", "replica"),
        ("controller.resources.request.cpu=1", "request"),
        ("watchedNamespaces={Spark Jobs}", "watchedNamespaces"),
        ("watchedNamespaces={kube-system}", "kube-system"),
    ],
)
def test_a_bad_value_is_refused_by_name(world, setting, named):
    result = template(world, setting)
    assert result.returncode
    assert named in result.stderr


def test_with_everything_on_the_api_server_takes_it_and_its_pods_pass_restricted_pod_security(world):
    rendered = [one for one in yaml.safe_load_all(template(world, *EVERYTHING).stdout) if one]
    foreign = [one for one in rendered if one["apiVersion"].startswith(("cert-manager.io", "monitoring.coreos.com"))]
    assert {one["kind"] for one in foreign} == {"Issuer", "Certificate", "ServiceMonitor", "PrometheusRule"}
    own = [one for one in rendered if one not in foreign]
    for one in own:
        one["metadata"]["name"] += "-copy"
    world.lab.kubectl("create", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump_all(own))
    specs = [one["spec"]["template"]["spec"] for one in own if one["kind"] in ("Deployment", "DaemonSet", "Job")]
    assert len(specs) == 4
    for spec in specs:
        pod = {"metadata": {"name": "trial"}, "spec": spec | {"serviceAccountName": "elbowroom-webhook"}}
        world.api.call("POST", "/api/v1/namespaces/elbowroom/pods?dryRun=All", pod)
        assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def objects_of(world, *settings):
    result = template(world, *settings)
    assert not result.returncode, result.stderr
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(result.stdout) if one}


def test_the_defaults_suit_private_gke_aks_and_openshift(world):
    rendered = objects_of(world, "networkPolicy.enabled=true", "reserve.cpu=1")
    (container,) = rendered["Deployment", "elbowroom-webhook"]["spec"]["template"]["spec"]["containers"]
    target = rendered["Service", "elbowroom-webhook"]["spec"]["ports"][0]["targetPort"]
    assert {"name": target, "containerPort": 10250} in container["ports"]
    assert "--port=10250" in container["args"]
    assert {"ports": [{"port": 10250}]} in rendered["NetworkPolicy", "elbowroom"]["spec"]["ingress"]
    assert not re.search("runAsUser|runAsGroup|fsGroup", json.dumps(list(rendered.values())))
    for name in REVIEWED_RESOURCES:
        annotations = rendered["MutatingWebhookConfiguration", name]["metadata"]["annotations"]
        assert annotations == {"admissions.enforcer/disabled": "true"}


def test_on_the_host_network_the_webhook_leaves_the_kubelets_port_alone(world):
    deployment = objects_of(world, "webhook.hostNetwork=true")["Deployment", "elbowroom-webhook"]
    spec = deployment["spec"]["template"]["spec"] | {"serviceAccountName": "default"}
    pod = world.api.call("POST", f"{scenario.PODS}?dryRun=All", {"metadata": {"name": "trial"}, "spec": spec})
    assert [port["hostPort"] for port in pod["spec"]["containers"][0]["ports"]] == [9443, 9444]
    assert {"--port=9443", "--status-port=9444"} <= set(spec["containers"][0]["args"])


def test_alerts_and_the_dashboard_name_only_metrics_that_exist(world):
    served = "".join(part.get("metrics") for part in (world.webhook, world.controller))
    texts = "".join(path.read_text() for path in (CHART / "monitoring").iterdir())
    used = {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"\belbowroom_\w+", texts)}
    assert len(used) > 10
    assert used <= set(re.findall(r"# TYPE (\w+)", served))
    assert set(re.findall(r"# TYPE (elbowroom_\w+?)(?<!_created) ", served)) <= set(
        re.findall(r"`(elbowroom_\w+)`", (CHECKOUT / "docs/reference/metrics.md").read_text())
    )


def test_logs_are_json_lines(world):
    written = len(world.controller.log.read_text())
    restart(world, world.controller, "--log-format=json")
    lines = wait_for("a line", lambda: world.controller.log.read_text()[written:]).splitlines()
    assert all(json.loads(line).keys() >= {"time", "level", "logger", "message"} for line in lines)


@pytest.mark.parametrize(
    ("change", "is_allowed"),
    [
        ({"metadata": {"labels": {"elbowroom.io/cpu-pressure": "true", "elbowroom.io/lot": None}}}, True),
        ({"metadata": {"labels": {"pool": "other"}}}, False),
        ({"metadata": {"labels": {"pool": None}}}, False),
        ({"metadata": {"labels": {"elbowroom.io/autoscaled": "true"}}}, False),
        ({"metadata": {"annotations": {"a": "b"}}}, False),
        ({"metadata": {"finalizers": ["example.com/a"]}}, False),
        ({"spec": {"unschedulable": True}}, False),
        ({"spec": {"taints": None}}, False),
    ],
)
def test_the_controller_may_change_only_its_own_labels_on_a_node(world, change, is_allowed):
    world.create("/api/v1/nodes", {"metadata": {"name": world.name, "labels": {"pool": "a", "elbowroom.io/lot": "1"}}})
    refusal = refusal_of(world, f"/api/v1/nodes/{world.name}", change)
    assert refusal is None if is_allowed else "only its own labels" in refusal


@pytest.mark.parametrize(
    ("change", "is_allowed"),
    [
        ({"metadata": {"annotations": {"elbowroom.io/diagnosis": "none"}}}, True),
        ({"metadata": {"annotations": {"team": "other"}}}, False),
        ({"metadata": {"labels": {"spark-role": "executor"}}}, False),
        ({"spec": {"activeDeadlineSeconds": 1}}, False),
    ],
)
def test_the_controller_may_change_only_its_own_annotations_on_a_pod(world, change, is_allowed):
    pod = {"metadata": {"name": world.name}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    world.create("/api/v1/namespaces/spark/pods", pod)
    refusal = refusal_of(world, f"/api/v1/namespaces/spark/pods/{world.name}", change)
    assert refusal is None if is_allowed else "only its own annotations" in refusal


@pytest.mark.parametrize(
    "change",
    [
        {"objectSelector": None},
        {"failurePolicy": "Fail"},
        {"reinvocationPolicy": "Never"},
        {"clientConfig": {"url": "https://127.0.0.1:1"}},
    ],
)
def test_the_controller_may_not_widen_or_redirect_its_webhooks(world, change):
    path, patch = (
        HOOK.replace(names.APPLICATION_WEBHOOK, names.EXECUTOR_WEBHOOK),
        [{"name": "executors.elbowroom.io"} | change],
    )
    assert "only the caBundle" in refusal_of(world, path, {"webhooks": patch}, "strategic-merge")


@pytest.mark.parametrize("change", [{"name": "other"}, {"namespace": "spark"}, {"port": 444}])
def test_the_controller_may_not_point_a_webhook_at_another_service(world, change):
    def refusal(service):
        patch = {"webhooks": [{"name": "applications.elbowroom.io", "clientConfig": {"service": service}}]}
        return refusal_of(world, HOOK, patch, "strategic-merge")

    reinstall_without_loopback(world)
    assert refusal({"path": "/other"}) is None
    assert "only the caBundle and the path" in refusal(change)


def test_the_controller_may_not_change_a_spec_or_evict_a_system_pod(world):
    world.submit()
    edit = ("patch", "-n", "spark", f"sparkapplications.sparkoperator.k8s.io/{world.name}", "--type=merge", "-p")
    assert (
        "only of an application that it holds"
        in world.lab.run("kubectl", *edit, '{"spec": {"image": "x"}}', CONTROLLER).stderr
    )
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "dns"}})
    raw = ("create", "--raw=/api/v1/namespaces/kube-system/pods/dns/eviction", "-f", "-", CONTROLLER)
    assert "may evict nothing" in world.lab.run("kubectl", *raw, stdin=eviction).stderr


def test_the_controller_may_not_change_an_applications_owners_or_finalizers(world):
    world.submit()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "1"}
    for change in ({"ownerReferences": [owner]}, {"finalizers": ["example.com/a"]}):
        assert "owners or finalizers" in refusal_of(world, world.path, {"metadata": change})
    assert refusal_of(world, world.path, {"metadata": {"annotations": {names.DIAGNOSIS: "none"}}}) is None


def test_the_controller_may_not_pass_off_a_users_suspension_as_its_hold(world):
    world.submit(suspend=True)
    hold = {"metadata": {"annotations": {names.HELD_UNTIL: "2100-01-01T00:00:00Z"}}}
    assert "may not mark an application as held" in refusal_of(world, world.path, hold)
    assert "only of an application that it holds" in refusal_of(world, world.path, {"spec": {"suspend": None}})


def test_a_viewer_reads_the_diagnoses_of_one_namespace_and_no_secret_of_ours_but_one_is_read(world):
    world.lab.kubectl("create", "rolebinding", "-n", "spark", world.name, "--clusterrole=view", "--user=viewer")
    wait_for("the roles to be joined", lambda: may(world, "--as=viewer", "list sparkdiagnoses -n spark"))
    assert not any(
        may(world, "--as=viewer", one) for one in ("list sparkdiagnoses -n default", "delete sparkprofiles -n spark")
    )
    world.lab.kubectl("create", "clusterrolebinding", world.name, "--clusterrole=admin", "--user=tenant")
    assert not may(world, "--as=tenant", f"get mutatingwebhookconfigurations/{names.APPLICATION_WEBHOOK}")
    assert may(world, CONTROLLER, f"watch secrets/{names.CERTIFICATE_SECRET} -n elbowroom")
    assert not any(
        may(world, CONTROLLER, one) for one in ("list secrets -n elbowroom", "list customresourcedefinitions")
    )


def test_outside_the_watched_namespaces_nothing_is_reviewed_followed_or_writable(world):
    with_services(world)
    reinstall(world, "--set=watchedNamespaces={spark}")
    world.cleanups += [
        lambda: reinstall(world),
        lambda: world.lab.kubectl("delete", "mutatingwebhookconfigurations", "--all"),
    ]
    point_webhooks(world.lab, world.webhook.port)
    restart(world, world.controller, "--watch-namespace=spark")
    outside = world.manifest()
    outside["metadata"]["namespace"] = "default"
    assert (
        "annotations"
        not in world.create(scenario.APPLICATION_LIST.replace("/spark/", "/default/"), outside)["metadata"]
    )
    status = {"applicationState": {"state": "RUNNING"}, "submissionID": "1", "driverInfo": {}}
    world.api.call("PATCH", world.path.replace("/spark/", "/default/") + "/status", {"status": status})
    world.set_policy()
    world.submit()
    assert world.finish(world.start(), replay.RECORDINGS / "clean.zstd")["phase"] == "Completed"
    assert not world.controller.metric("elbowroom_api_requests_total", code="403")
    deeds = ("create pods --subresource=eviction", "get pods --subresource=log", "create sparkdiagnoses")
    assert [[may(world, CONTROLLER, f"{deed} -n {where}") for deed in deeds] for where in ("spark", "default")] == [
        [True] * 3,
        [False] * 3,
    ]


def grants(rendered):
    roles = (one for (kind, _), one in rendered.items() if kind.endswith("Role"))
    rules = (rule for role in roles for rule in role["rules"])
    return {f"{verb} {resource}" for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}


RESIZING = {"get pods/resize", "patch pods/resize", "list resourcequotas", "watch resourcequotas"}
QUEUES = {"list localqueues", "watch localqueues"}


@pytest.mark.parametrize(
    ("setting", "lost"),
    [
        ("features.moves=false", {"create pods/eviction"}),
        ("features.resizes=false", RESIZING),
        ("features.steering=false", {"patch nodes", "create pods/eviction", *RESIZING}),
        ("features.annotations=false", {"patch pods"}),
        ("features.annotations=false,features.enforce=false", {"patch pods", "patch sparkapplications", *QUEUES}),
        ("features.kueue=false", QUEUES),
        ("observeOnly=true", {"patch nodes", "create pods/eviction", *RESIZING, *QUEUES}),
        ("controller.kubeletAccess=off", {"get nodes/stats", "get nodes/metrics", "create serviceaccounts/token"}),
    ],
)
def test_a_feature_that_is_off_loses_its_permissions(world, setting, lost):
    assert grants(objects_of(world)) - grants(objects_of(world, setting)) == lost


def test_an_observe_only_installation_diagnoses_and_does_nothing_else_that_a_policy_asks(world):
    with_services(world)
    reinstall(world, "--set=observeOnly=true,features.annotations=false")
    point_webhooks(world.lab, world.webhook.port)
    for component, part in (("webhook", world.webhook), ("controller", world.controller)):
        deployment = world.api.get(f"/apis/apps/v1/namespaces/elbowroom/deployments/elbowroom-{component}")
        arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        restart(world, part, *(argument for argument in arguments if argument.startswith("--disable=")))
    world.cleanups += [
        lambda: reinstall(world),
        lambda: world.lab.kubectl("delete", "mutatingwebhookconfigurations", "--all"),
    ]
    rules = [{"action": "Deny", "runtimeOver": "1s"}]
    world.set_policy(mode="Enforce", defaults={"cores": 3}, admission={"rules": rules})
    world.cleanups.append(lambda: world.lab.kubectl("delete", "sparkpolicy", world.name))

    world.submit()
    status = world.finish(world.start(), replay.RECORDINGS / "clean.zstd")
    assert (status["phase"], condition(status, "Placement")["reason"]) == ("Completed", "CannotLabelNodes")
    manifest = world.manifest(annotations={names.JOB: world.name})
    manifest["metadata"]["name"] += "-again"
    wait_for("a warning", lambda: "would be denied" in world.kubectl("create", manifest, "--dry-run=server").stderr)
    assert not settings_for_driver(world)
    assert names.DIAGNOSIS not in world.annotations()
    assert not any(
        part.metric("elbowroom_api_requests_total", code="403") for part in (world.webhook, world.controller)
    )
    deeds = ("create pods --subresource=eviction", "patch pods --subresource=resize", "patch pods", "patch nodes")
    assert not any(may(world, CONTROLLER, f"{deed} -n {where}") for deed in deeds for where in ("spark", "elbowroom"))


def test_the_token_that_kubelets_get_can_only_read_statistics(world):
    def rights_of(account):
        listed = world.lab.kubectl(
            "auth", "can-i", "--list", "-n", "elbowroom", f"--as=system:serviceaccount:elbowroom:{account}"
        )
        return {tuple(line.split()) for line in listed.splitlines()}

    extra = rights_of("elbowroom-node-statistics") - rights_of("default")
    assert {(row[0], row[-1]) for row in extra} == {("nodes/stats", "[get]"), ("nodes/metrics", "[get]")}
    deed = "create serviceaccounts/elbowroom-{} --subresource=token -n elbowroom"
    assert [may(world, CONTROLLER, deed.format(name)) for name in ("node-statistics", "webhook")] == [True, False]


def test_an_upgrade_and_a_rendered_sync_keep_the_certificate_and_every_stored_object(world):
    def stored():
        return [world.api.items(f"{scenario.ELBOWROOM_API}/{plural}") for plural in ("sparkdiagnoses", "sparkprofiles")]

    world.set_policy()
    world.submit()
    world.finish(world.start(), replay.RECORDINGS / "clean.zstd")
    reinstall_without_loopback(world)
    restart(world, world.controller, "--certify=elbowroom-webhook.elbowroom.svc")
    trusted = wait_for("the caBundle", lambda: bundle(world))
    paths = wait_for("the secret paths", lambda: secret_paths(world))
    wait_for("the last attempts", lambda: not world.controller.metric("elbowroom_attempts"))
    world.controller.stop()  # So that nothing mends what a sync might break.
    before, keys = stored(), world.api.get(SECRET)["data"]

    world.lab.kubectl("apply", "--server-side", "--force-conflicts", "-f", CHECKOUT / "crds")
    install_chart(world.lab, "--set=webhook.replicas=0,controller.replicas=0,controller.pollSeconds=7")
    rendered = template(world, "webhook.replicas=0", "controller.replicas=0").stdout
    assert rendered == template(world, "webhook.replicas=0", "controller.replicas=0").stdout
    synced = [one for one in yaml.safe_load_all(rendered) if one and "helm.sh/hook" not in str(one["metadata"])]
    for options in ([], ["--server-side", "--force-conflicts"]):
        world.lab.kubectl("apply", *options, "-f", "-", stdin=yaml.safe_dump_all(synced))
    assert (bundle(world), world.api.get(SECRET)["data"], stored()) == (trusted, keys, before)
    assert secret_paths(world) == paths

    world.controller.start("--certify=elbowroom-webhook.elbowroom.svc")
    world.lab.kubectl("replace", "-f", "-", stdin=configurations_in(rendered))
    wait_for("the caBundle to be put back", lambda: bundle(world) == trusted)
    assert set(wait_for("new secret paths", lambda: secret_paths(world))).isdisjoint(paths)


@pytest.mark.parametrize("tool", ["helm", "kubectl apply", "kubectl apply --server-side"])
def test_an_upgrade_replaces_the_paths_that_an_earlier_chart_rendered(world, tmp_path, tool):
    def apply_chart(chart):
        values = ("-n", "elbowroom", "--set=image.repository=elbowroom,webhook.replicas=0,controller.replicas=0")
        if tool == "helm":
            return world.lab.helm("upgrade", "elbowroom", chart, *values)
        rendered = world.lab.helm("template", "elbowroom", chart, *values, "--show-only=templates/admission.yaml")
        return world.lab.kubectl(*tool.split()[1:], "-f", "-", stdin=rendered)

    admission = shutil.copytree(CHART, tmp_path / "earlier") / "templates/admission.yaml"
    admission.write_text(admission.read_text().replace("service: {", "service: {path: /applications, "))
    reinstall_without_loopback(world)
    world.cleanups += [world.controller.start, world.controller.stop]
    world.controller.stop()
    world.lab.kubectl("delete", "mutatingwebhookconfigurations", *REVIEWED_RESOURCES)
    apply_chart(tmp_path / "earlier")
    assert world.api.get(HOOK)["webhooks"][0]["clientConfig"]["service"]["path"] == "/applications"

    world.controller.start()  # Helm updates Deployments before webhook configurations.
    wait_for("the secret paths", lambda: secret_paths(world))
    apply_chart(CHART)
    paths = wait_for("the secret paths", lambda: secret_paths(world))
    world.controller.stop()
    apply_chart(CHART)
    assert secret_paths(world) == paths


@pytest.mark.parametrize("option", ["--reuse-values", "--reset-then-reuse-values"])
def test_an_upgrade_from_the_released_chart_keeps_its_values_and_a_running_job(world, option):
    def arguments_of(component):
        deployment = world.api.get(f"/apis/apps/v1/namespaces/elbowroom/deployments/elbowroom-{component}")
        return deployment["spec"]["template"]["spec"]["containers"][0]["args"]

    world.set_policy()
    world.submit()
    spark_id, before = world.start(), world.api.get(world.path)["spec"]
    world.status_when(lambda status: status["phase"] == "Running")
    with_services(world)
    world.cleanups.append(lambda: reinstall(world))
    # Another test's `kubectl apply` may own today's port, which would then stay beside the released one.
    world.lab.kubectl("delete", "deployment", "elbowroom-webhook", "-n", "elbowroom")
    values = "--set=image.repository=elbowroom,webhook.replicas=0,controller.replicas=0,controller.pollSeconds=7"
    world.lab.helm(
        "upgrade", "elbowroom", RELEASED_CHART, "-n", "elbowroom", "--force-conflicts", "--reset-values", values
    )

    world.lab.helm("upgrade", "elbowroom", CHART, "-n", "elbowroom", option)
    assert "--port=10250" in arguments_of("webhook")
    assert "--poll-seconds=7" in arguments_of("controller")
    assert not any(argument.startswith("--disable") for argument in arguments_of("controller"))
    wait_for("the secret paths", lambda: secret_paths(world))
    assert world.finish(spark_id, replay.RECORDINGS / "clean.zstd")["phase"] == "Completed"
    assert (wait_for("the profile", world.profile)["runCount"], world.api.get(world.path)["spec"]) == (1, before)


def test_with_cert_manager_the_controller_sets_the_paths_and_may_not_touch_the_certificate(world):
    shown = (f"--show-only=templates/{name}.yaml" for name in ("admission", "guards", "rbac"))
    values = "--set=image.repository=elbowroom,certificates.certManager=true"
    rendered = world.lab.helm("template", "elbowroom", CHART, "-n", "elbowroom", values, *shown)
    with_services(world)
    world.cleanups.append(lambda: reinstall(world))
    world.lab.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=rendered)
    trust = {"webhooks": [{"name": "applications.elbowroom.io", "clientConfig": {"caBundle": "YQ=="}}]}
    assert "only the path" in wait_for("the guard", lambda: refusal_of(world, HOOK, trust, "strategic-merge"))
    assert not may(world, CONTROLLER, "watch secrets/elbowroom-webhook-issued -n elbowroom")

    world.lab.kubectl("replace", "-f", "-", stdin=configurations_in(rendered))
    restart(world, world.controller)
    paths = wait_for("the secret paths", lambda: secret_paths(world))
    # As cert-manager's injector does.
    world.api.call("PATCH", HOOK, trust, {"Content-Type": "application/strategic-merge-patch+json"})
    world.lab.kubectl("apply", "--server-side", "-f", "-", stdin=rendered)
    assert (secret_paths(world), bundle(world)) == (paths, "YQ==")


def test_a_certificate_is_renewed_without_a_failed_review(world):
    def served():
        """By a new connection, which trusts what the API server does."""
        trust = ssl.create_default_context(cadata=b64decode(bundle(world)).decode())
        with trust.wrap_socket(
            socket.create_connection(("127.0.0.1", webhook.port)), server_hostname="127.0.0.1"
        ) as link:
            return link.getpeercert()["serialNumber"]

    def is_reviewed():
        made = world.api.call("POST", f"{scenario.APPLICATION_LIST}?dryRun=All", world.manifest())
        return "annotations" in made["metadata"]

    def is_renewed():
        assert is_reviewed()
        return served() != first

    webhook = LocalProcess(world.lab, "webhook")
    world.cleanups += [lambda: point_webhooks(world.lab, world.webhook.port), webhook.stop]
    point_webhooks(world.lab, webhook.port)
    restart(world, world.controller, "--certify=127.0.0.1", "--certificate-life=36s")
    webhook.start()
    wait_for("the first review", is_reviewed)
    first = served()
    wait_for("another certificate", is_renewed, pause=0.1)
    assert is_reviewed()


def test_uninstalling_releases_holds_and_removes_labels_and_keeps_the_rest(world):
    enforce(world, "Hold")
    apply(world)
    world.api.call("PATCH", f"/api/v1/nodes/{world.name}", {"metadata": {"labels": {names.AUTOSCALED: "false"}}})
    running = world.api.get(f"{scenario.PODS}/hog")
    assert is_suspended(world)
    assert "still installed" in command(world.lab.layout.kubeconfig, "clean-up").refusal

    # With no node to run the hook's Job, its command runs here, under the hook's account.
    hooks = world.lab.helm("get", "hooks", "elbowroom", "-n", "elbowroom")
    rights = yaml.safe_dump_all(one for one in yaml.safe_load_all(hooks) if one and one["kind"] != "Job")
    parts = world.webhook, world.controller
    world.cleanups += [part.start for part in parts]
    world.cleanups += [lambda: point_webhooks(world.lab, world.webhook.port), lambda: reinstall(world)]
    for part in parts:
        part.stop()
    world.lab.helm("uninstall", "elbowroom", "-n", "elbowroom", "--no-hooks")
    world.lab.kubectl("apply", "-f", "-", stdin=rights)
    cleaned = command(
        kubeconfig_of(world.lab, "elbowroom-clean-up", world.lab.layout.host_url), "clean-up", "-o", "json"
    )
    # `kubectl auth can-i` cannot name a kind whose CRD is not installed.
    access = {"verb": "patch", "group": "spark.apache.org", "resource": "sparkapplications"}
    review = {"spec": {"user": "system:serviceaccount:elbowroom:elbowroom-clean-up", "resourceAttributes": access}}
    assert world.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
    assert cleaned.json == {"released": [f"spark/{world.name}"], "nodes": [world.name]}
    assert (is_suspended(world), world.api.get(f"{scenario.PODS}/hog")) == (False, running)
    assert world.api.get(f"/api/v1/nodes/{world.name}")["metadata"]["labels"].keys() == {"test", names.AUTOSCALED}
    assert not world.api.items("/apis/coordination.k8s.io/v1/namespaces/elbowroom/leases")
    assert world.api.get(f"/apis/elbowroom.io/v1alpha1/sparkpolicies/{world.name}")
