"""A file that is not a whole, sound model gets a DataError that says what is wrong with it."""

import copy
import json
import random
import warnings

import pytest
from saved_models import FUNCTIONS, MODELS, SAVED, answers, rows

from shrinkpath import DataError, load
from shrinkpath.results.model_file import document

WHOLE = (SAVED / "terms.json").read_bytes()


@pytest.fixture
def opened(tmp_path):
    def opened(content):
        """Bytes as they are, or a document under a checksum that matches it."""
        if isinstance(content, dict):
            content = json.dumps(content | {"sha256": document.checksum(content)}).encode()
        (tmp_path / "model.json").write_bytes(content)
        return load(tmp_path / "model.json", FUNCTIONS)

    return opened


def saved(name):
    return json.loads((SAVED / f"{name}.json").read_bytes())


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def records(content, tag):
    return [holder for holder, key in places(content) if key == "@type" and holder[key] == tag]


def test_the_layout_may_change(opened):
    for content in (WHOLE.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + WHOLE, json.dumps(saved("terms")).encode()):
        assert opened(content).coef.equals(opened(WHOLE).coef)


def test_a_cut_file(opened):
    for length in [*range(60), *range(60, len(WHOLE), 97), *range(len(WHOLE) - 30, len(WHOLE) - 1)]:
        with pytest.raises(DataError, match="cut short"):
            opened(WHOLE[:length])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE.replace(b'"gamma": 1.0', b'"gamma": 0.5'), "edited.*checksum"),
        (WHOLE.replace(b'"gamma": 1.0', b'"gamma": NaN'), "edited.*checksum"),
        (WHOLE.replace(b'"gamma": 1.0', b'"gamma": 0.5, "gamma": 1.0'), "edited.*repeated"),
        (WHOLE.replace(b'"gamma": 1.0', b'"gamma": ' + b"9" * 10**6), "edited.*not valid JSON"),
        (WHOLE.replace(b"]", b"", 1), "edited.*not valid JSON"),
        (WHOLE.replace(b'"format_version": 1', b'"format_version": 2'), "version 2, from a newer"),
        (WHOLE.replace(b'"format_version": 1', b'"format_version": true'), "no format version"),
        (b"[" * 10**6, "nested too deeply"),
        (b'{"a":' * 100 + b"1" + b"}" * 100, "nested too deeply"),
        (b"\x80\x04\x95", "not a shrinkpath model file"),
        (b'{"learner": {}}', "not a shrinkpath model file"),
        (b"[1]", "not a shrinkpath model file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_says_which(content, message, opened):
    with pytest.raises(DataError, match=message):
        opened(content)


def test_an_oversized_file_is_not_read(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(document.LARGEST + 1)
    with pytest.raises(DataError, match="too large"):
        load(tmp_path / "large.json")


def array(values, dtype="int64", shape=None):
    return {"@type": "array", "dtype": dtype, "shape": shape or [len(values)], "values": values}


def call(function, *constants):
    operands = [{"@type": "column", "name": "x"}, *({"@type": "constant", "value": value} for value in constants)]
    return [*operands, {"@type": "call", "function": function, "arguments": len(operands), "options": []}]


@pytest.mark.parametrize(
    ("name", "tag", "field", "value", "message"),
    [
        ("arrays", "schema", "p", 10**12, "too large"),
        ("arrays", "schema", "p", 4, "do not match their names"),
        ("arrays", "schema", "p", "3", r"schema\.p has the wrong type"),
        ("arrays", "schema", "__class__", 1, "unknown field"),
        ("arrays", "fit", "deviation", array([], "float64", [10**6, 10**6]), "shape does not match"),
        ("arrays", "fit", "deviation", array([], "float64", [10**12, 0]), "too large"),
        ("arrays", "fit", "deviation", array([1], "V1000000000"), "unknown type"),
        ("arrays", "fit", "family", {"@type": "os.system"}, "unknown type"),
        ("unpenalised", "points", "columns", array([0, 1, 3]), "out of range"),
        ("unpenalised", "points", "columns", array([-1, 1, 2]), "out of range"),
        ("unpenalised", "points", "columns", array([0, 2, 1]), "out of order"),
        ("unpenalised", "part", "width", 10**12, "impossible number of columns"),
        ("arrays", "effects", "ranges", array(["nan"] * 9, "float64", [3, 3]), "not finite"),
        ("arrays", "effects", "ranges", array([2.0] * 3 + [1.0] * 6, "float64", [3, 3]), "out of order"),
        ("unpenalised", "term_effect", "column", 3, "out of range"),
        ("unpenalised", "effect_scale", "levels", [], "no levels"),
        ("unpenalised", "effect_scale", "levels", [[1], {}, None], "not text or a number"),
        ("fused", "effect_scale", "values", array([1.0], "float64", [1, 1]), "wrong shape"),
        ("cox", "baseline_hazard", "times", array([1.0], "float64"), "wrong shape"),
        ("terms", "tree", "steps", call("eval", "1"), "unknown function"),
        ("terms", "tree", "steps", call("np.load", "rows.npy"), "unknown function"),
        ("terms", "tree", "steps", call("method", "to_csv", "rows.csv"), "does not allow"),
        ("terms", "tree", "steps", call("method", "apply", "to_csv"), "does not allow"),
        ("terms", "tree", "steps", call("method", "pipe", "to_csv"), "does not allow"),
        ("terms", "tree", "steps", call("attribute", "__class__"), "does not allow"),
        ("terms", "tree", "steps", call("attribute", ["dt"]), "does not name"),
        ("terms", "tree", "steps", call({"@type": "own", "name": "dose"}), "does not list"),
        ("terms", "tree", "steps", call("I") + call("I")[1:] * 10**4, "nested too deeply"),
        ("terms", "constant", "function", "getattr", "not valid"),
        ("terms", "constant", "value", {"@type": "range", "start": 0, "stop": 10**15, "step": 1}, "too large"),
        ("own_family", "own_family", "settings", {"deviance": 1}, "replaces a method"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_edit_under_a_new_checksum(name, tag, field, value, message, opened):
    content = saved(name)
    records(content, tag)[0][field] = value
    with pytest.raises(DataError, match=f"edited.*{message}"):
        opened(content)


def test_changed_bytes_never_give_another_model(opened):
    rng, coef = random.Random(0), opened(WHOLE).coef
    for _ in range(300):
        content, at = bytearray(WHOLE), rng.randrange(len(WHOLE))
        content[at : at + rng.choice([0, 1, 1, 20])] = rng.choice([b"", rng.randbytes(1), b"7", b'"', b"]", b"\\"])
        try:
            assert opened(bytes(content)).coef.equals(coef)
        except DataError:
            continue


ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 10**9, 10**30, -0.5, 1e308, "", "x", "nan", [], {}, [[]], [0], ["x"]]


def mutated(content, rng):
    content = copy.deepcopy(content)
    everywhere = list(places(content["model"]))
    holder, key = rng.choice(everywhere)
    other_holder, other_key = rng.choice(everywhere)
    action = rng.random()
    if action < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD_VALUES) if action < 0.7 else copy.deepcopy(other_holder[other_key])
    return content


@pytest.mark.parametrize("name", MODELS)
def test_a_fuzzed_file_is_refused_or_works(name, opened, rounds=30):
    rng, content, new = random.Random(name), saved(name), rows(10)
    refused = 0
    for _ in range(rounds):
        try:
            with warnings.catch_warnings(action="ignore"):
                model = opened(mutated(content, rng))
                repr(model), model.tidy(), answers(model, new)
        except DataError:
            refused += 1
    assert refused > rounds / 3


def edits(content):
    """Make each edit of each field of the effects in turn, and undo it. Long lists change only at their ends."""
    for holder, key in list(places(content["model"]["effects"])):
        if isinstance(holder, list) and 0 < key < len(holder) - 1:
            continue
        original = holder[key]
        for value in [*ODD_VALUES, False, 0.5, 1e30, 2e5, -1e308, "inf"]:
            holder[key] = value
            yield
        holder[key] = original


@pytest.mark.parametrize("name", ["gaussian", "fused", "poisson", "multinomial"])
def test_edited_effects_are_refused_at_load_or_work(name, opened, share=0.04):
    rng, content = random.Random(name), saved(name)
    outcomes = set()
    for _ in edits(content):
        if rng.random() > share:
            continue
        try:
            model = opened(content)
        except DataError:
            outcomes.add("refused")
            continue
        with warnings.catch_warnings(action="ignore"):
            model.effects()
        outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}
