"""The command line itself: options, help, errors, pipes and completion."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from tests.support.commands import invoke
from tutti.cli.frame import command_first
from tutti.cli.main import app, main
from tutti.cli.output import clean, say

TUTTI = str(Path(sys.executable).with_name("tutti"))
COMMANDS = typer.main.get_command(app).commands
ASKING = (
    "list",
    "explain",
    "fit",
    "inventory",
    "timeline",
    "report",
    "history",
    "cancel",
    "retry",
    "approve",
    "doctor",
)


def kubeconfig_for(folder, server):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n ml list", "list -n ml"),
        ("-n list list -w", "list -n list -w"),
        ("-nml -ojson --context=c explain train", "explain -nml -ojson --context=c train"),
        ("-A --kubeconfig f report --rate 2", "report -A --kubeconfig f --rate 2"),
        ("--help", "--help"),
        ("-n", "-n"),
    ],
)
def test_options_may_come_before_the_command(typed, meant):
    assert command_first(typed.split()) == meant.split()


@pytest.mark.parametrize("name", ASKING)
def test_help_has_examples_and_kubectls_options(name):
    text = invoke(name, "--help").out
    assert f"  tutti {name}" in text.partition("Examples:")[2]
    for option in ("--namespace", "--all-namespaces", "--context", "--kubeconfig", "--output"):
        assert option in text


def test_help_imports_nothing_heavy():
    script = "import sys\nfrom tutti.cli.main import app\ntry: app(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "typer" in loaded
    assert not {"kubernetes", "aiohttp", "pydantic", "kopf", "rich", "cel_expr_python"} & set(loaded)


def test_an_unreachable_cluster_is_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        error = invoke("--kubeconfig", kubeconfig_for(tmp_path, server), "list", code=2).err
    assert f"no answer from {server}" in error and "--context" in error


@pytest.mark.parametrize("content", [None, "", "{", "[1]", "just text", "\x00\xff", "contexts: 3"])
def test_a_broken_kubeconfig_is_one_line(tmp_path, content):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content, encoding="latin-1")
    assert str(path) in invoke("list", "--kubeconfig", path, code=2).err


def test_an_unknown_context_is_named(tmp_path):
    config = kubeconfig_for(tmp_path, "http://127.0.0.1:1")
    assert "nosuch" in invoke("list", "--kubeconfig", config, "--context", "nosuch", code=2).err


def test_text_cannot_control_the_terminal():
    assert clean("a\x1b[2Jb\r\nc\u202e\x9b é") == "a\\x1b[2Jb  c\\u202e\\x9b é"


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_follows_no_color_and_markup_stays_text(capsys, monkeypatch, no_color, coloured):
    for key, value in {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}.items():
        monkeypatch.setenv(key, value)
    say(("[bold]x[/bold] :smile:", "red"))
    out = capsys.readouterr().out
    assert "[bold]x[/bold] :smile:" in out
    assert ("\x1b" in out) is coloured


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([TUTTI, "version"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_bash_completes_commands_and_options():
    script = f"""
        eval "$(_TUTTI_COMPLETE=source_bash {TUTTI})"
        COMP_WORDS=(tutti expl) COMP_CWORD=1; _tutti_completion {TUTTI}; echo "${{COMPREPLY[@]}}"
        COMP_WORDS=(tutti list --wa) COMP_CWORD=2; _tutti_completion {TUTTI}; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["explain", "--watch"], done.stderr


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    for name, command in COMMANDS.items():
        assert f"`tutti {name}" in manual or name == "version" or command.hidden
        for option in command.params if name in ASKING else ():
            assert any(flag in manual for flag in option.opts), f"{name} {option.opts}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        ("[1]", "not a YAML mapping"),
        ("a: 1", "no current context"),
    ],
)
def test_a_broken_kubeconfig_names_its_fault(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "config").write_text(content)
    assert cause in invoke("list", "--kubeconfig", tmp_path / "config", code=2).err


def test_a_failing_credential_plugin_is_named(tmp_path):
    path = kubeconfig_for(tmp_path, "https://127.0.0.1:1")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": str(tmp_path / "absent-login")}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"users": [{"name": "u", "user": {"exec": plugin}}]})
    )
    error = invoke("list", "--kubeconfig", path, code=2).err
    assert "credential plugin" in error and "absent-login" in error


def test_an_unforeseen_error_is_not_taken_for_no(monkeypatch, capsys):
    monkeypatch.setattr("tutti.cli.capacity.fit.in_fleet", lambda *_: {}["oops"])
    monkeypatch.setattr(sys, "argv", ["tutti", "fit", "-f", "job", "--fleet", "fleet"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    with pytest.raises(SystemExit) as ended:
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert ended.value.code == 2 and line.startswith("error: KeyError at test_frame.py:")


def test_a_full_disk_is_one_line():
    command = [TUTTI, "convert", "-f", Path(__file__).parents[2] / "examples/volcano-job.yaml"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.endswith("No space left on device\n")


def test_the_version_is_an_option_too():
    assert invoke("--version").out == invoke("version").out
    assert "Admit distributed" in invoke("--help").out and "Examples:" in invoke("--help").out


def test_convert_refuses_what_cannot_be_a_namespace():
    assert "'My Team'" in invoke("convert", "-f", "-", "-n", "My Team", stdin="", code=2).err
