"""Data as people hold it."""

import numpy as np
import pandas as pd
import pytest
from manychain import InputError, Model

MEAN = "data y\nmu ~ normal(0, 10)\ny ~ normal(mu, 1)"
GROUPS = "data g, y\na[g] ~ normal(0, 1)\ny ~ normal(a[g], 1)"
Y = np.array([1.0, 2.0, 4.0])


@pytest.mark.parametrize(
    "data",
    [
        {"y": [1, 2, 4]},
        {"y": (1.0, 2, 4)},
        {"y": Y.astype(np.int8)},
        {"y": Y.astype(np.float32)},
        {"y": Y.astype(">f8")},
        {"y": Y.astype(object)},
        {"y": np.repeat(Y, 2)[::2]},
        {"y": Y[::-1].copy()[::-1]},
        {"y": np.ma.array(Y, mask=False)},
        {"y": pd.Series(Y, index=[7, 8, 9], dtype="Int64")},
        {"y": pd.Categorical([1, 2, 4], categories=[4, 2, 1])},
        pd.DataFrame({"y": Y, "when": pd.date_range("2020", periods=3), "note": [None, "a", np.nan]}),
        np.array([(1, 0), (2, 0), (4, 0)], dtype=[("y", float), ("z", int)]),
    ],
)
def test_every_form_of_a_column_is_the_same(data):
    assert Model(MEAN, data).log_density([1.0]) == Model(MEAN, {"y": Y}).log_density({"mu": 1})


@pytest.mark.parametrize(
    "y, message",
    [
        (np.ma.array(Y, mask=[0, 1, 0]), r"missing or masked value at \[1\]"),
        ([1, None, 4], r"missing or masked value at \[1\]"),
        (pd.Series([1, 2, None], dtype="Int64"), r"missing or masked value at \[2\]"),
        (pd.Categorical(["a", None, "b"]), r"missing or masked value at \[1\]"),
        ([1, np.nan, 4], "NaN|missing"),
        (Y * 1j, "complex"),
        (pd.date_range("2020", periods=3), "datetime"),
        ([[1, 2], [3]], "not a regular array"),
        (np.zeros((2, 2, 2)), "axes|dimensions"),
        (["a", "", "c"], r"empty label at \[1\]"),
        (["a", "b", "c"], "labels, not numbers"),
    ],
)
def test_the_rest_are_refused_by_name(y, message):
    with pytest.raises(InputError, match=f"(?s)`y`.*({message})"):
        Model(MEAN, {"y": y})


@pytest.mark.parametrize(
    "g, labels",
    [
        (["b", "a", "b"], ["b", "a"]),
        (pd.Categorical(["b", "a", "b"]), ["b", "a"]),
        (pd.Series(["b", "a", "b"], dtype="string"), ["b", "a"]),
        (np.array([b"b", b"a", b"b"]), ["b", "a"]),
        (pd.Categorical(["b", "a", "b"], ["z", "a", "b"], ordered=True), ["a", "b"]),
        (pd.cut(pd.Series([3, 1, 3]), [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.Categorical([30, 4, 30]), ["4", "30"]),
        (np.array([2**60, 2**60 + 1, 2**60]), [str(2**60), str(2**60 + 1)]),
    ],
)
def test_labels(g, labels):
    assert Model(GROUPS, {"g": g, "y": Y}).column_names == [f"a[{label}]" for label in labels]


def test_a_matrix_keeps_its_orientation_and_truth_values_select():
    matrix, source = np.arange(6.0).reshape(3, 2), "data X, keep\nw[2] ~ normal(0, 1)\nloglike += (X @ w)[keep]"
    for given in matrix, np.asfortranarray(matrix), matrix.tolist(), pd.DataFrame(matrix):
        assert Model(source, {"X": given, "keep": [True, False, True]}).log_density([1, 10]).likelihood == 64


def test_files_headers_and_overrides(tmp_path):
    pd.DataFrame({"flux [Jy]": Y}).to_csv(tmp_path / "points.csv", index=False)
    source = 'data y = "flux [Jy]"\nconst s = 1\nmu ~ normal(0, 10)\nk ~ normal(0, 1)\ny ~ normal(mu + k, s)'
    (tmp_path / "fit.model").write_text(source)
    overrides = dict(set={"s": 2}, fix={"k": 1})
    from_files = Model(tmp_path / "fit.model", tmp_path / "points.csv", **overrides)
    from_frame = Model(source, pd.read_csv(tmp_path / "points.csv"), **overrides)
    assert from_files.log_density([0]) == from_frame.log_density([0])
    assert from_frame.log_density([0]).likelihood == pytest.approx(-1.25 - 3 * np.log(2 * np.sqrt(2 * np.pi)))
    with pytest.raises(InputError, match="no data for `y`"):
        Model(MEAN, {"Y": Y})
    with pytest.raises(InputError, match="more than one column named `y`"):
        Model(MEAN, [{"y": Y}, {"y": Y}])
