"""No bit of what is stored, or of input that has checksums, changes in silence."""

import base64
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import elemspark
from tests.samples import ROOT, assert_same_network, planted, write


def flipped(content, bit):
    return content[: bit // 8] + bytes([content[bit // 8] ^ 1 << bit % 8]) + content[bit // 8 + 1 :]


def assert_flips_are_named(path, read, n_flips):
    whole = path.read_bytes()
    for bit in np.random.default_rng(0).integers(8 * len(whole), size=n_flips):
        path.write_bytes(flipped(whole, bit))
        with pytest.raises(elemspark.InputError, match=path.name):
            read()
    path.write_bytes(whole)


def test_any_flipped_bit_of_a_run_is_refused_by_its_file(tmp_path):
    elemspark.fit(planted(kind="mixed")[0]).save(tmp_path)
    for path in tmp_path.rglob("*.parquet"):
        assert_flips_are_named(path, lambda: elemspark.load(tmp_path), 300 if "runs" in path.parts else 5)


def test_a_record_whose_time_zone_is_damaged_is_refused_by_its_file(tmp_path):
    elemspark.fit(planted()[0]).save(tmp_path)
    [path] = tmp_path.glob("runs/*.parquet")
    schema = pq.read_metadata(path).metadata[b"ARROW:schema"]
    damaged = base64.b64encode(base64.b64decode(schema).replace(b"UTC", b"STC"))
    path.write_bytes(path.read_bytes().replace(schema, damaged))
    with pytest.raises(elemspark.InputError, match=path.name):
        elemspark.load(tmp_path)


def test_a_damaged_slice_is_refused_and_its_remedy_works(tmp_path):
    table = planted()[0]
    key = elemspark.summarize(table, tmp_path, keep_sample=True)
    for folder in ("slices", "sample", "tiles"):
        [path] = (tmp_path / folder).rglob("*.parquet")
        assert_flips_are_named(path, lambda: elemspark.fit(stats=tmp_path), 30)
    path.unlink()
    with pytest.raises(elemspark.InputError, match=f"remove .*/slices/{key}.parquet, and summarise that day"):
        elemspark.fit(stats=tmp_path)
    (tmp_path / f"slices/{key}.parquet").unlink()
    elemspark.summarize(table, tmp_path, keep_sample=True)
    assert_same_network(elemspark.fit(stats=tmp_path), elemspark.fit(table))


def test_a_sound_file_of_another_run_is_refused(tmp_path):
    first, second = (elemspark.fit(planted(p=p)[0]).save(tmp_path) for p in (4, 5))
    shutil.copy(tmp_path / f"edges/run_id={first}/part-0.parquet", tmp_path / f"edges/run_id={second}")
    with pytest.raises(elemspark.InputError, match="changed since it was written"):
        elemspark.load(tmp_path)
    assert len(elemspark.load(tmp_path, run=first).variables) == 4


def test_a_file_of_format_1_that_is_cut_short_is_named(tmp_path):
    stats = shutil.copytree(ROOT / "tests/format1/stats", tmp_path / "stats")
    path = next(stats.glob("tiles/*/*.parquet"))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(elemspark.InputError, match=path.parent.name):
        elemspark.fit(stats=stats)


def test_input_is_held_to_its_checksums(tmp_path, way):
    plain = {"compression": "none", "use_dictionary": False}
    path = write(planted(n=2000)[0], tmp_path / "a.parquet", write_page_checksum=True, **plain)
    path.write_bytes(flipped(path.read_bytes(), 8 * 5000))
    with pytest.raises(elemspark.InputError, match=r"a\.parquet"):
        elemspark.fit(tmp_path, **way)


def test_scores_carry_checksums(cli, tmp_path, engine):
    path = write(planted(n=3000)[0], tmp_path / "t.parquet")
    elemspark.fit(path, engine="local").save(tmp_path / "lake")
    cli("score", path, "--model", tmp_path / "lake", "--out", tmp_path / "scores", "--engine", engine)
    [part] = (tmp_path / "scores").glob("*.parquet")
    part.write_bytes(flipped(part.read_bytes(), 8 * 5000))
    with pytest.raises(OSError, match="CRC"):
        pq.ParquetFile(part, page_checksum_verification=True).read()
