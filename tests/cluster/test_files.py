"""Reading users' YAML and JSON, as editors and tools really save it."""

import codecs
import io
import json

import pytest

from tutti.cluster.files import MAX_BYTES, FileError, read_documents

JOB = {"kind": "Job", "metadata": {"name": "é"}}
POD = {"kind": "Pod"}
YAML = "# a comment\nkind: Job\nmetadata:\n  name: é  # another\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40)
)
DEEP_BY_ALIASES = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.fixture
def read(tmp_path):
    def reader(content):
        path = tmp_path / "in.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_documents(path)

    return reader


@pytest.mark.parametrize(
    "content",
    [
        YAML,
        YAML.replace("\n", "\r\n"),
        YAML.replace("\n", "\r"),
        YAML.encode("utf-8-sig"),
        YAML.encode("utf-16"),
        codecs.BOM_UTF16_BE + YAML.encode("utf-16-be"),
        f"---\n---\n{YAML}...\n---\n# nothing\n",
        json.dumps(JOB, indent="\t"),
        json.dumps(JOB).encode("utf-16"),
        json.dumps(JOB, separators=(",", ":")).encode("utf-8-sig"),
        "{kind: Job, metadata: {name: é},}",
    ],
)
def test_every_way_of_saving_one_object_reads_the_same(read, content):
    assert read(content) == [JOB]


@pytest.mark.parametrize(
    "content",
    [
        f"{YAML}---\nkind: Pod",
        json.dumps({"kind": "List", "items": [JOB, {"kind": "List", "items": [POD]}]}),
        json.dumps([JOB, POD]),
        f"{json.dumps(JOB)}\n---\n{json.dumps(POD)}\n",
        f"{json.dumps(JOB)}\r\n{json.dumps(POD)}\r\n".encode("utf-8-sig"),
        f"{json.dumps(JOB, indent=2)}\n\n{json.dumps(POD, indent=2)}\n",
    ],
)
def test_several_objects_come_in_order(read, content):
    assert read(content) == [JOB, POD]


def test_items_of_a_typed_list_get_its_kind(read):
    listed = {"apiVersion": "batch/v1", "kind": "JobList", "items": [{"metadata": {}}]}
    assert read(json.dumps(listed)) == [{"apiVersion": "batch/v1", "kind": "Job", "metadata": {}}]


def test_values_are_what_json_can_hold(read):
    text = "day: 2026-01-02\nat: 12:30\nop: =\n1: yes\non: 0.5\nbase: &b {x: 1, y: 1}\nmore: {<<: *b, y: 2}"
    assert read(text) == [
        {
            "day": "2026-01-02",
            "at": "12:30",
            "op": "=",
            "1": True,
            "on": 0.5,
            "base": {"x": 1, "y": 1},
            "more": {"x": 1, "y": 2},
        }
    ]


def test_numbers_with_exponents_are_numbers_in_json_and_text_in_yaml(read):
    assert read('{"a": [1e-05, 2.5E3, "1e3"], "b": "x\\/y"}') == [{"a": [1e-05, 2500.0, "1e3"], "b": "x/y"}]
    assert read("memory: 129e6") == [{"memory": "129e6"}]


def test_json_escapes_of_an_emoji_are_one_character(read):
    document = {"emoji": "\U0001f600", "text": "\\ud83d\\ude00"}
    assert read(json.dumps(document)) == [document]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(YAML.encode("utf-16"))))
    assert read_documents("-") == [JOB]
    with pytest.raises(FileError, match=r"^standard input: it holds no object$"):
        read_documents("-")


FAULTS = {
    "empty": ("# only this\n", ": it holds no object"),
    "duplicate": ("a: 1\nb: 2\na: 3\n", "line 3: the key 'a' appears twice, first on line 1"),
    "duplicate in JSON": ('{\n\t"a": 1,\n\t"a": 2\n}', "line 3: the key 'a' appears twice"),
    "tab": ("a:\n\tb: 1\n", "line 2: not valid YAML or JSON: a tab cannot indent"),
    "fence": ("```yaml\na: 1\n```\n", "line 1: remove the Markdown fence"),
    "no-break space": ("a:\xa01\nb: 2\n", "line 1: this line has a no-break space"),
    "comment": ('// about\n{\n"a": 1}', "line 1: neither YAML nor JSON has //"),
    "indentation": ("a: 1\n  b: 2\n", "line 2: not valid YAML"),
    "cut JSON": ('{\n"a": "b', "line 2: not valid YAML or JSON: found unexpected end"),
    "prose": ("a: 1\n---\nhello\n", "line 3: expected an object with keys, but found 'hello'"),
    "template": ("a: 1\nname: {{ .Name }}\n", "line 2: a key must be text"),
    "tag": ("a: !!python/object/apply:os.getcwd []\n", "line 1: the tag !!python/object/apply:os.getcwd"),
    "wrong tag": ("a: !!int x\n", "line 1: cannot read 'x' as int"),
    "infinity": ("a: .inf\n", "line 1: cannot read '.inf'"),
    "NaN in JSON": ('{"a": NaN}', "line 1: cannot read 'NaN' as float"),
    "endless number": ("a: " + "9" * 5000, "line 1: cannot read '999"),
    "Latin-1": (b"a: 1\nb: \xe9\n", "line 2: this is not UTF-8 text"),
    "UTF-16 unmarked": ("a: 1".encode("utf-16-le"), "save the file as UTF-8"),
    "UTF-32": (YAML.encode("utf-32"), "save the file as UTF-8"),
    "joined": (f"{YAML}\ufeff---\nkind: Pod", "line 5: a byte order mark stands inside"),
    "joined before a key": ("a:\n b: 1\n\ufeffkind: Pod", "line 3: a byte order mark stands inside"),
    "one line": ('{"a": 1}\n{"a": 2} {"a": 3}', "line 2: not valid YAML or JSON: put --- between objects"),
    "surrogates": ('a: "\\ud83d\\ude00"', "line 1: write this character as it is"),
    "control": ("a: 1\nb: \x1b[31m\n", "line 2: this is not UTF-8 text, or not printable (control"),
    "items": ("kind: List\nitems: 3\n", "line 1: the items of a List must be a list"),
    "bomb": (BOMB, "more than 1,000,000 values"),
    "merge bomb": (MERGE_BOMB, "more than 1,000,000 values"),
    "cycle": ("a: &a [*a]\n", "line 1: the alias *a has no complete anchor"),
    "deep": ("a: " + "[" * 200 + "]" * 200, "nested more than 100 deep"),
    "deep JSON": ("[" * 100_000, "nest"),
    "deep by aliases": (DEEP_BY_ALIASES, "nested more than 100 deep"),
    "large": (b"#" * (MAX_BYTES + 1), "larger than the limit of 16 MiB"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_line_with_the_file_and_the_cause(read, tmp_path, fault):
    content, expected = FAULTS[fault]
    with pytest.raises(FileError) as caught:
        read(content)
    message = str(caught.value)
    assert message.startswith(str(tmp_path / "in.yaml"))
    assert expected in message
    assert message.isprintable()


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileError, match="no such file"):
        read_documents(tmp_path / "absent")
    with pytest.raises(FileError, match="is a directory"):
        read_documents(tmp_path)
