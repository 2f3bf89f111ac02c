import gzip
import os
import pickle
import struct
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from helpers import assert_tables_close, load, shell

from gslpy import InputError, read_archive, write_archive

TABLE = {"b": np.float32([[0.25, 0.75], [1e-8, 1]]), "a": np.float32([[0.5, 0.5]]), "ü": np.float32([[0.1, 0.9]] * 9)}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ark:x", "ark:x"),
        ("ark,t:x", "ark,s,cs:x"),
        ("ark,scp:x,y", "scp:y"),
        ("ark,scp,t:x,y", "scp,p:y"),
        ("x.ark", "x.ark"),
        ("x.scp", "x.scp"),
        ("x.gz", "ark:gunzip -c x.gz |"),
        ("ark:| gzip -c > x.gz", "x.gz"),
        ("ark,scp:x,y", "scp:head -n 3 y |"),
        ("é dir/a b.scp", "scp:é dir/a b.scp"),
    ],
)
def test_specifiers(written, read):
    write_archive(written, TABLE)
    assert_tables_close(load(read), TABLE, atol=0)


def test_standard_streams_and_logs(speech):
    piped = shell("cat post.ark | gslpy smooth --method none ark:- ark,t:- | tee out.txt").stdout
    assert piped.startswith("s0-u0  [")
    assert_tables_close(load("out.txt"), speech.posteriors)


def test_a_script_file_as_output_says_where_each_record_goes():
    Path("places").write_text("b one.mat\na two.mat\nü three.mat\n")
    write_archive("scp:places", TABLE)
    assert_tables_close(load("scp:places"), TABLE)


@pytest.mark.parametrize("options", [{}, {"text": True}, *({"compression_method": method} for method in (2, 3, 5))])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_kaldiio_writes_is_read(options, dtype):
    table = {f"u{n}": np.random.default_rng(n).standard_normal((20 + n, 5)).astype(dtype) for n in range(3)}
    kaldiio.save_ark("x.ark", table, scp="x.scp", **options)
    expected = dict(kaldiio.load_ark("x.ark"))
    for name in ("x.ark", "x.scp"):
        assert_tables_close(load(name), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["ark,scp", "ark,scp,t"])
@pytest.mark.parametrize("table", [TABLE, {"a": np.int32([3, -1, 70_000])}, {"a": np.float32([0.5, 2])}])
def test_kaldiio_reads_what_is_written(mode, table):
    write_archive(f"{mode}:x.ark,x.scp", table)
    assert_tables_close(dict(kaldiio.load_ark("x.ark")), table)
    assert_tables_close(dict(kaldiio.load_scp("x.scp")), table)
    assert os.path.isabs(Path("x.scp").read_text().split()[1])


def test_ranges_and_pipes_in_a_script_file():
    write_archive("x.scp", TABLE)
    place = Path("x.scp").read_text().split()[-1]
    kaldiio.save_mat("one.mat", TABLE["b"])
    Path("y.scp").write_text(f"rows {place}[2:4]\nboth {place}[0:10,1:1]\npiped cat one.mat |\n")
    assert_tables_close(load("y.scp"), {"rows": TABLE["ü"][2:5], "both": TABLE["ü"][:, 1:], "piped": TABLE["b"]})
    Path("y.scp").write_text(f"far {place}[5:50]\n")
    with pytest.raises(InputError, match=r"utterance far: .*the range \[5:50\]"):
        load("y.scp")


@pytest.mark.parametrize("text", [False, True])
def test_posterior_archives(text):
    write_archive("ark,t:x" if text else "x", TABLE, sparse=True)
    assert_tables_close(load("x"), TABLE)


@pytest.mark.parametrize(
    "name", ["feats.ark", "feats_ascii.ark", "feats_compressed.ark", "conf.ark", "ali.ark", "ali_ascii.ark"]
)
def test_sample_archives(data, name):
    path = str(data / "formats/kaldi" / name)
    found = {key: values.squeeze() for key, values in load(path, name.startswith("ali")).items()}
    assert_tables_close(found, dict(kaldiio.load_ark(path)), atol=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_archives_as_editors_save_them(encoding):
    Path("m").write_bytes("\r\na\t[\r\n 1\t2 \r\n\r\n 3 4 ]\r\n\r\nb [ 5 6 ]".encode(encoding))
    assert_tables_close(load("m"), {"a": [[1, 2], [3, 4]], "b": [[5, 6]]})
    Path("v").write_bytes("a\t1 2\r\n\r\nb 3 3".encode(encoding))
    assert_tables_close(load("v", integers=True), {"a": [1, 2], "b": [3, 3]})


def header(rows, columns):
    return b"u \0BFM " + struct.pack("<BiBi", 4, rows, 4, columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a [ 1 ]\na [ 2 ]\n", "duplicate key a"),
        (header(2, 2) + bytes(15), "utterance u: .*cut short"),
        (header(1, 1) + bytes(4) + b"ne", "after utterance u"),
        (header(2**31 - 1, 40), "limit of 2,000,000 frames.*segments"),
        (header(1, 2**30), "columns exceed the limit"),
        (header(-1, 3), "damaged"),
        (b"a [ 1 2\n 3 ]\n", "utterance a: row 2 has 1 values"),
        (gzip.compress(header(1, 1) + bytes(4))[:-6], "gzip file is cut short"),
    ],
)
def test_damage_is_named(content, message):
    Path("bad.ark").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.ark.*{message}"):
        load("bad.ark")


def test_a_pickle_is_not_loaded():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("x.ark").write_bytes(b"u PKL" + pickle.dumps(Trap()))
    with pytest.raises(InputError, match="pickle"):
        load("x.ark")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("pipe", ["cat post.ark; exit 3 |", "(cat post.ark; false) | cat |"])
def test_a_failing_input_pipe_is_an_error(speech, pipe):
    with pytest.raises(InputError, match="failed with status"):
        read_archive(f"ark:{pipe}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("head -c 9000 post.ark | gslpy smooth ark:- out.scp", "cut short"),
        ("gslpy smooth post.ark 'ark:| exit 4'", "status 4"),
        ("gslpy smooth --method none post.ark /dev/full", "No space left"),
        ("ulimit -f 8; gslpy smooth --method none post.ark out.scp", "cannot be written"),
    ],
)
def test_a_failure_is_one_line_and_leaves_earlier_output(speech, command, message):
    write_archive("out.scp", TABLE)
    before, result = sorted(os.listdir()), shell(command, check=False)
    *logged, last = result.stderr.splitlines()
    assert result.returncode == 1 and message in last and all(line[8:16] == " gslpy: " for line in logged)
    assert sorted(os.listdir()) == before
    assert_tables_close(load("out.scp"), TABLE)


def test_the_output_may_be_the_input(speech, run):
    run("smooth", "post.scp", "expected.ark")
    run("smooth", "post.scp", "post.scp")
    assert_tables_close(load("post.scp"), load("expected.ark"), atol=0)


def test_items_are_written_in_the_order_asked_for():
    write_archive("x.scp", TABLE, order=["ü", "b", "a"])
    for name in ("x.ark", "x.scp"):
        assert_tables_close(load(name), {key: TABLE[key] for key in "üba"})


def test_faults_are_named_with_their_place(run):
    Path("ragged").write_text("u [\n 1 0\n 1 0 0\n 0 1 ]\n")
    with pytest.raises(InputError, match="u: row 2 has 3 values, but the first has 2"):
        run("smooth", "ragged", "out.ark")
    write_archive("good.ark", {"u": np.eye(2)})
    Path("bad.scp").write_text("u good.ark:9\n")
    with pytest.raises(InputError, match="bad.scp: utterance u: .*good.ark at byte 9"):
        run("smooth", "bad.scp", "out.ark")
    Path("counts").touch()
    with pytest.raises(InputError, match="counts: the file is empty"):
        run("smooth", "--priors", "counts", "--output-type", "loglikes", "good.ark", "out.ark")


@pytest.mark.parametrize(
    "command",
    [
        'gslpy smooth --method none "ark:cat post.ark |" out.ark',
        'gslpy smooth --method none --columns 99 "ark:cat post.ark |" out.ark || true',
        'gslpy step smooth --nj 2 --method none . "ark:cat post.ark |" out.scp',
    ],
)
def test_no_copy_of_a_pipe_is_left_behind(speech, command):
    Path("scratch").mkdir()
    shell(command, TMPDIR=str(Path("scratch").absolute()))
    assert not list(Path("scratch").iterdir())
