"""Asks the program named by the argument, records its verdicts, and lists where Tutti differs."""

import copy
import json
import subprocess
import sys

from tests.fit.reference import allocator_cases, cel_cases
from tests.fit.reference.verdicts import FILE, digest


def answers(questions):
    lines = "".join(json.dumps(question) + "\n" for question in questions)
    output = subprocess.run([sys.argv[1]], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def narrowed(question, chosen):
    """The question, with each request limited to the option and the devices that Tutti chose."""
    question = copy.deepcopy(question)
    for claim, allocation in zip(question["Claims"], chosen, strict=True):
        for request in claim["spec"]["devices"]["requests"]:
            options = {f"{request['name']}/{o['name']}": o for o in request.get("firstAvailable", ())}
            for name, option in (options or {request["name"]: request["exactly"]}).items():
                devices = [grant.device.device for grant in allocation.grants if grant.request == name]
                only = {"cel": {"expression": f"{allocator_cases.OWN}.id in {devices}"}}
                option["selectors"] = [only, *option.get("selectors", ())]
    return question


def compare(title, questions):
    """The verdicts by name, and the names of the cases that differ."""
    theirs = dict(zip(questions, answers(questions.values()), strict=True))
    ours = {name: allocator_cases.allocate(question) for name, question in questions.items()}
    differing = [name for name in questions if bool(ours[name]) != (theirs[name]["verdict"] == "true")]
    placed = [name for name in questions if ours[name] and name not in differing]
    checked = answers(narrowed(questions[name], ours[name]) for name in placed)
    refused = [name for name, answer in zip(placed, checked, strict=True) if answer["verdict"] != "true"]
    print(f"{title}: {len(differing)} of {len(questions)} verdicts differ {differing[:20]}")
    print(f"{title}: {len(refused)} of Tutti's {len(placed)} other allocations are refused {refused[:20]}")
    return {name: answer["verdict"] for name, answer in theirs.items()}, differing + refused


def compare_selectors():
    texts = list(cel_cases.recorded())
    theirs = answers({"Selector": cel_cases.in_full(text), "Slices": [cel_cases.SLICE]} for text in texts)
    verdicts = {text: answer["verdict"] for text, answer in zip(texts, theirs, strict=True)}
    cel_cases.FILE.write_text("".join(f"{verdict}\t{text}\n" for text, verdict in verdicts.items()))
    differing = [text for text in texts if not cel_cases.agrees(text, verdicts[text])]
    print(f"Selectors: {len(differing)} of {len(texts)} verdicts differ")
    for text in differing:
        print(f"  Kubernetes says {verdicts[text]}: {text}")
    return differing


def main():
    seeded = {seed: allocator_cases.random_case(seed) for seed in range(allocator_cases.RANDOM_CASES)}
    directed, differing = compare("Directed cases", allocator_cases.DIRECTED)
    at_random, more = compare("Random cases", seeded)
    letters = "".join(verdict[0] for verdict in at_random.values())
    rows = [letters[at : at + 100] for at in range(0, len(letters), 100)]
    FILE.write_text(json.dumps({"digest": digest(), "directed": directed, "random": rows}, indent=1) + "\n")
    sys.exit(bool(compare_selectors() or differing or more))


main()
