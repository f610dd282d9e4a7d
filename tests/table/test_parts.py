import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import elemspark
from elemspark import InputError
from tests.samples import assert_same_network, planted, write


def test_fields_of_structs_are_variables_where_they_are_named(way, tmp_path):
    frame = planted(kind="mixed", n=1500)[0].to_pandas().assign(w=np.arange(1500) % 3 + 1.0)
    absent = np.arange(1500) % 10 == 0
    inner = pa.StructArray.from_arrays([frame.x2, frame.x3], ["c", "d.e"])
    outer = pa.StructArray.from_arrays([frame.x0, frame.x1, inner], ["a", "b", "in"], mask=pa.array(absent))
    meta = pa.StructArray.from_arrays([frame.w, frame.x5], ["w", "other"])
    path = write({"s": outer, "x4": frame.x4, "meta": meta}, tmp_path / "t.parquet")
    network = elemspark.fit(path, columns="s.*,x4", weights="meta.w", **way)
    flat = (
        frame.iloc[:, :4]
        .set_axis(["s.a", "s.b", "s.in.c", "s.in.d.e"], axis=1)
        .mask(pd.Series(absent), axis=0)
    )
    flat = flat.assign(x4=frame.x4, w=frame.w)
    assert_same_network(network, elemspark.fit(flat, weights="w"))
    np.testing.assert_allclose(
        network.score(path, **way).score.sort_values(), network.score(flat).score.sort_values()
    )


def test_a_struct_that_is_not_named_stays_out_and_files_may_lack_a_field(tmp_path):
    frame = planted(p=4, n=800)[0].to_pandas()
    for at, names in enumerate((["x0", "x1"], ["x0"])):
        part = frame[400 * at :][:400]
        struct = pa.StructArray.from_arrays([part[name] for name in names], names)
        write({"s": struct, "x2": part.x2, "x3": part.x3}, tmp_path / f"{at}.parquet")
    assert elemspark.fit(tmp_path).variables == ["x2", "x3"]
    nodes = elemspark.fit(tmp_path, columns="s.x1,x2").nodes.set_index("name")
    assert nodes.n_observed["s.x1"] == 400 and nodes.status["s.x0"] == "excluded"
    with pytest.raises(InputError, match=r"Did you mean 's\.x1'"):
        elemspark.fit(tmp_path, columns="s.x11")


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_a_matrix_takes_names(form, tmp_path):
    frame = planted()[0].to_pandas().rename(columns={"x0": "a[1]", "x1": "é, b"})
    matrix, expected = form(frame.to_numpy()), elemspark.fit(frame, exclude="x7")
    network = elemspark.fit(matrix, names=frame.columns, exclude="x7")
    assert_same_network(network, expected)
    backwards = form(frame.to_numpy()[:, ::-1])
    np.testing.assert_allclose(
        network.score(backwards, names=frame.columns[::-1]).score, expected.score(frame).score
    )
    elemspark.summarize(matrix, tmp_path, names=frame.columns)
    assert elemspark.fit(stats=tmp_path).variables == list(frame.columns)
    assert elemspark.diff(matrix, matrix, names=frame.columns).edges.empty
    for names, words in ((["a"], "1 `names` for a matrix"), (["a"] * 8, "more than one column named 'a'")):
        with pytest.raises(InputError, match=words):
            elemspark.fit(matrix, names=names)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_anndata_gives_its_genes_and_the_annotations_that_are_named(form):
    import anndata

    frame = planted()[0].to_pandas().astype(np.float32)
    obs = pd.DataFrame({"batch": pd.Categorical(["a", "b"] * 300), "n_genes": np.arange(600) % 7}).rename(
        index=str
    )
    cells = anndata.AnnData(form(frame.to_numpy()), obs, pd.DataFrame(index=frame.columns))
    assert elemspark.fit(cells).variables == list(frame.columns)
    network = elemspark.fit(cells, adjust="batch", where="n_genes > 0")
    whole = frame.assign(batch=obs.batch.array)[obs.n_genes.to_numpy() > 0]
    assert_same_network(network, elemspark.fit(whole, adjust="batch"), 1e-6)
    assert network.score(cells[:10], keep="batch").batch.tolist() == ["a", "b"] * 5
