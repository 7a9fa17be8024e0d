"""The chart's optional parts and its values schema."""

import json
import subprocess

import pytest
import yaml

from tests.support.cluster import ROOT
from tutti.runtime.history.keeping import POSTGRES_URI
from tutti.sandbox.binaries import find_or_fetch


@pytest.fixture(scope="module")
async def render():
    helm = await find_or_fetch() / "helm"

    def objects(values):
        command = [helm, "template", "tutti", ROOT / "charts/tutti", "--namespace", "123", "--values", "-"]
        result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
        if result.returncode:
            raise ValueError(result.stderr)
        found = filter(None, yaml.load_all(result.stdout, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        return {(each["kind"], each["metadata"]["name"]): each for each in found}

    return objects


def test_monitoring_carries_the_plain_rules_and_dashboard(render):
    on = {"enabled": True, "labels": {"release": "monitoring"}}
    objects = render({"serviceMonitor": on, "prometheusRule": on, "dashboard": on})

    rules = objects["PrometheusRule", "tutti"]
    assert rules["spec"] == yaml.safe_load((ROOT / "deploy/prometheus/rules.yaml").read_text())
    assert rules["metadata"]["labels"]["release"] == "monitoring"
    dashboard = objects["ConfigMap", "tutti-dashboard"]["data"]["tutti.json"]
    assert dashboard == (ROOT / "deploy/grafana/tutti.json").read_text()
    monitor, service = objects["ServiceMonitor", "tutti"]["spec"], objects["Service", "tutti"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in {port["name"] for port in service["spec"]["ports"]}


def test_with_cert_manager_the_operator_can_change_neither_its_secret_nor_its_webhooks(render):
    objects = render({"certManager": {"enabled": True}})

    assert objects["Certificate", "tutti"]["spec"]["dnsNames"] == ["tutti.123.svc"]
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert objects[kind, "tutti"]["metadata"]["annotations"] == {
            "admissions.enforcer/disabled": "true",
            "cert-manager.io/inject-ca-from": "123/tutti",
        }
    (container,) = objects["Deployment", "tutti"]["spec"]["template"]["spec"]["containers"]
    assert "--external-certificate" in container["args"]
    rules = objects["Role", "tutti"]["rules"] + objects["ClusterRole", "tutti"]["rules"]
    guarded = [
        rule for rule in rules if {"secrets", "mutatingwebhookconfigurations"} & set(rule["resources"])
    ]
    assert [rule["verbs"] for rule in guarded] == [["get"], ["get"]]


def test_rendering_leaves_out_the_uninstall_hook(render):
    assert not [name for _, name in render({}) if "uninstall" in name]


@pytest.mark.parametrize(("value", "port"), [(10250, 10250), (None, 9443)])
def test_the_webhook_port_is_a_value(render, value, port):
    objects = render({"webhookPort": value})
    (container,) = objects["Deployment", "tutti"]["spec"]["template"]["spec"]["containers"]
    assert f"--webhook-port={port}" in container["args"]
    assert {"name": "webhooks", "containerPort": port} in container["ports"]


def test_past_use_counts_only_if_it_has_a_half_life(render):
    def flags(values):
        (container,) = render(values)["Deployment", "tutti"]["spec"]["template"]["spec"]["containers"]
        return [arg for arg in container["args"] if "half-life" in arg]

    assert (flags({}), flags({"usageHalfLife": "7d"})) == ([], ["--usage-half-life=7d"])


@pytest.mark.parametrize(("mode", "name"), [("admit", "tutti"), ("observe", "tutti-observer")])
def test_history_has_its_retention_and_its_database_in_either_mode(render, mode, name):
    def container(history):
        deployment = render({"mode": mode, "history": history})["Deployment", name]
        return deployment["spec"]["template"]["spec"]["containers"][0]

    given = container({"retention": "52w", "postgres": {"secretName": "1"}})
    assert "--history-retention=52w" in given["args"]
    assert {"name": POSTGRES_URI, "valueFrom": {"secretKeyRef": {"name": "1", "key": "uri"}}} in given["env"]
    assert POSTGRES_URI not in str([container({}), container(None)])


def test_observe_mode_intercepts_nothing_and_writes_only_what_is_tuttis(render):
    objects = render(
        {"mode": "observe", "certManager": {"enabled": True}, "networkPolicy": {"enabled": True}}
    )

    assert not [kind for kind, _ in objects if "Webhook" in kind or "Admission" in kind or kind == "Secret"]
    bound = [each["roleRef"] for (kind, _), each in objects.items() if kind.endswith("RoleBinding")]
    rules = [rule for role in bound for rule in objects[role["kind"], role["name"]]["rules"]]
    written = {
        name for rule in rules if set(rule["verbs"]) - {"get", "list", "watch"} for name in rule["resources"]
    }
    assert written == {"leases", "historybatches", "historyqueries", "historyqueries/status"}
    assert not {"secrets", "configmaps"} & {name for rule in rules for name in rule["resources"]}


def test_values_of_a_chart_that_had_no_mode_go_on_admitting(render):
    assert ("MutatingWebhookConfiguration", "tutti") in render({"mode": None})


async def test_the_api_server_accepts_the_optional_parts_under_the_restricted_profile(render, plane):
    values = {
        "networkPolicy": {"enabled": True, "webhooksFrom": [{"ipBlock": {"cidr": "10.0.0.0/28"}}]},
        "tolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
        "podAnnotations": {"example.com/note": "a: b"},
    }
    objects = render(values)
    await plane.kubectl("label", "namespace", plane.namespace, "pod-security.kubernetes.io/warn=restricted")
    items = [each for (kind, _), each in objects.items() if kind in ("NetworkPolicy", "Deployment", "Job")]
    for each in items:
        del each["metadata"]["namespace"]
    flags = ("--dry-run=server", "--warnings-as-errors", "-f", "-")
    created = await plane.kubectl("create", *flags, stdin=yaml.safe_dump_all(items))
    assert len(created.splitlines()) == 3


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"replicas": 0}, "replicas"),
        ({"mode": "observer"}, "mode"),
        ({"webhookPort": 8080}, "webhookPort"),
        ({"history": {"retention": 400}}, "retention"),
        ({"history": {"retention": "12h"}}, "retention"),
        ({"usageHalfLife": "a week"}, "usageHalfLife"),
        ({"holdDevices": "no"}, "holdDevices"),
        ({"networkPolicy": {"enabled": True}}, "networkPolicy.webhooksFrom"),
    ],
)
def test_a_wrong_value_is_refused_by_name(render, values, named):
    with pytest.raises(ValueError, match=named):
        render(values)


def test_the_rights_to_ask_for_nodes_come_only_with_provisioning(render):
    def creatable(objects, kind):
        rules = (rule for (of, _), role in objects.items() if of == kind for rule in role["rules"])
        return {resource for rule in rules if "create" in rule["verbs"] for resource in rule["resources"]}

    off, on = render({}), render({"provisioning": {"enabled": True, "placeholderImage": "mirror/pause"}})

    assert creatable(on, "ClusterRole") - creatable(off, "ClusterRole") == {
        "podtemplates",
        "provisioningrequests",
    }
    assert creatable(on, "Role") - creatable(off, "Role") == {"pods", "resourceclaimtemplates"}
    assert "pods" not in creatable(on, "ClusterRole")
    assert on["PriorityClass", "tutti-placeholder"]["preemptionPolicy"] == "Never"
    (container,) = on["Deployment", "tutti"]["spec"]["template"]["spec"]["containers"]
    assert "--placeholder-image=mirror/pause" in container["args"]
    observing = render({"provisioning": {"enabled": True}, "mode": "observe"})
    assert not [name for _, name in (*off, *observing) if "provisioning" in name or "placeholder" in name]
