"""Reading a workload's annotations."""

import pytest

from tutti.model.annotations import KEYS, InvalidWorkload, read_options
from tutti.model.gang_spec import PodGroupSpec


def read(**settings):
    return read_options({f"tutti.dev/{key.replace('_', '-')}": value for key, value in settings.items()})


def test_every_annotation_ignores_case_and_spaces():
    settings = {
        "min_member": " 4 ",
        "role_minimums": " Master = 1, worker=3, ",
        "queue": " Research ",
        "priority_class": "HIGH",
        "grace_period": " 1H30M",
        "membership": "ready ",
        "on_partial_start": "CANCEL",
        "max_retries": "0",
        "backoff": "1.5s",
        "policies": "- {Event: podfailed, role: Worker, exitcodes: 137, action: restart}",
        "ttl_seconds_after_finished": "60",
        "topology_required": "Example.com/Rack",
        "topology_preferred": "kubernetes.io/hostname",
        "topology_segment": "Example.com/Rack = 2",
        "topology_segment_roles": " Master, worker",
        "preemptible": " Yes",
        "max_wait": "2h",
        "cost_center": " R&D ",
        "expected_duration": "90s",
        "device_models": "same ",
        "stall_timeout": " 5M",
        "on_stall": "retry",
        "max_runtime": "8H ",
    }
    assert len(settings) == len(KEYS)
    options = read(**settings)
    assert options.role_minimums == {"master": 1, "worker": 3}
    assert PodGroupSpec(min_member=options.min_member, **options.fields).to_json() == {
        "minMember": 4,
        "queue": "research",
        "priorityClassName": "high",
        "gracePeriod": "1h30m",
        "membership": "Ready",
        "onPartialStart": "Cancel",
        "maxRetries": 0,
        "backoff": "1.5s",
        "policies": [{"event": "PodFailed", "role": "worker", "exitCodes": [137], "action": "Restart"}],
        "ttlSecondsAfterFinished": 60,
        "topology": {
            "required": "example.com/Rack",
            "preferred": "kubernetes.io/hostname",
            "segment": {"label": "example.com/Rack", "size": 2, "roles": ["master", "worker"]},
        },
        "preemptible": True,
        "maxWait": "2h",
        "costCenter": "R&D",
        "expectedDuration": "90s",
        "deviceModels": "Same",
        "stallTimeout": "5m",
        "onStall": "Retry",
        "maxRuntime": "8h",
    }


def test_policies_may_be_json_indented_with_tabs():
    (policy,) = read(policies='[\n\t{"event": "RoleCompleted", "action": "Complete"}\n]').fields["policies"]
    assert (policy.event, policy.action) == ("RoleCompleted", "Complete")


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        *(
            ("min_member", value, "or all")
            for value in ("eight", "0", "-1", "4.0", "", "20001", "٤", "9" * 5000)
        ),
        ("min_member", 4, "in quotes"),
        ("min_members", "4", "did you mean tutti.dev/min-member?"),
        ("minMember", "4", "did you mean tutti.dev/min-member?"),
        ("zzz", "4", "use one of min-member"),
        ("pod_group", "a", "it is a label"),
        ("grace_period", "600", "90s"),
        ("backoff", "-5s", "90s"),
        ("queue", "two words", "name of a Queue"),
        ("membership", "Started", "Running, Ready, Reported"),
        ("max_retries", "1001", "0 to 1000"),
        ("preemptible", "maybe", "true or false"),
        ("role_minimums", "worker:4", "worker=4"),
        ("role_minimums", "a=1,A=2", "twice"),
        ("topology_required", "a b", "node label"),
        ("policies", "[{event: PodFailed}]", "has no action"),
        ("policies", "[{event: PodFailed, action: RestartJob}]", "Restart, Cancel, Complete"),
        (
            "policies",
            "[{event: PodEvicted, exitCodes: [1], action: Cancel}]",
            "only with the event PodFailed",
        ),
        ("policies", "[{event: PodFailed, exitCodes: [0], action: Cancel}]", "exitCodes"),
        ("policies", "[{event: PodFailed, action: Cancel, timeout: 5s}]", "not 'timeout'"),
        ("policies", "{[", "neither YAML nor JSON"),
        ("policies", "[" * 4000, "a list of at most 32"),
        ("policies", "- " * 4000, "a list of at most 32"),
        ("policies", "a: &a [1]\nb: [*a, *a]", "a list of at most 32"),
        ("cost_center", "x" * 100_000, "longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_is_one_short_line_with_the_key_and_the_fix(key, value, hint):
    with pytest.raises(InvalidWorkload) as refusal:
        read(**{key: value})
    message = str(refusal.value)
    assert key.replace("_", "-") in message and hint in message
    assert len(message) < 500 and "\n" not in message
