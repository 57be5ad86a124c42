"""Delta Lake tables as the `deltalake` package writes them."""

import base64
import json
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

ROWSET = "OPENROWSET(BULK 'the table', DATA_SOURCE = 'here', FORMAT = 'DELTA') r"
Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)


def test_appends_deletes_updates_and_checkpoints(db, folder):
    path = folder.path / "the table"
    moment = datetime(2024, 2, 1, tzinfo=UTC)
    first = {"N": [1, 2, 3], "city": ["A B", "A B", None], "day": [date(2024, 2, 1)] * 3}
    write_deltalake(path, pa.table({**first, "at": [moment] * 3}), partition_by=["city", "day"])
    DeltaTable(path).delete('"N" = 2')
    DeltaTable(path).create_checkpoint()
    later = {
        "N": [4],
        "city": ["C"],
        "day": [date(2024, 2, 2)],
        "at": [moment],
        "price": [Decimal("1.50")],
    }
    write_deltalake(path, pa.table(later), mode="append", schema_mode="merge")
    DeltaTable(path).update({"N": "30"}, predicate='"N" = 3')
    expected = [
        (1, "A B", date(2024, 2, 1), moment, None),
        (4, "C", date(2024, 2, 2), moment, Decimal("1.50")),
        (30, None, date(2024, 2, 1), moment, None),
    ]
    assert db.rows(f"SELECT n, city, day, at, price FROM {ROWSET} ORDER BY n") == expected
    db.run("""CREATE EXTERNAL FILE FORMAT delta WITH (FORMAT_TYPE = DELTA);
        CREATE EXTERNAL TABLE e (city text, n int) WITH (LOCATION = 'the table', DATA_SOURCE = here, FILE_FORMAT = delta)""")
    assert db.rows("SELECT * FROM e WHERE city = 'C'") == [("C", 4)]
    db.run("CREATE TABLE t (other int, place text)")
    db.run(f"COPY INTO t (other 1, place 3) FROM 'file://{path}' WITH (FILE_FORMAT = delta)")
    assert db.rows("SELECT * FROM t ORDER BY 1") == [row[:2] for row in expected]
    DeltaTable(path).delete()
    assert db.rows("SELECT * FROM e") == db.rows(f"SELECT * FROM {ROWSET}") == []


def commit_again(path, /, **changes):
    """Replaces the only file's entry in the log, as writers other than `deltalake` can."""
    log = path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    [add] = [action["add"] for action in actions if "add" in action]
    features = ["deletionVectors"]
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }
    actions = [
        {"protocol": protocol},
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": {**add, **changes}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_deletion_vectors(db, folder):
    path = folder.path / "the table"
    write_deltalake(path, pa.table({"n": range(10_000)}))
    deleted = [0, 3, 8192, 9999]
    # One 32-bit Roaring bitmap with one array of rows.
    vector = struct.pack(
        "<IQIIIHHI4H", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16, *deleted
    )
    inline = base64.b85encode(vector).translate(Z85).decode()
    commit_again(
        path,
        deletionVector={
            "storageType": "i",
            "pathOrInlineDv": inline,
            "sizeInBytes": len(vector),
            "cardinality": 4,
        },
    )
    assert db.rows(f"SELECT count(*), sum(n) FROM {ROWSET}") == [
        (9996, sum(range(10_000)) - sum(deleted))
    ]


def test_a_log_cannot_lead_out_of_its_folder(server, db, folder):
    path = folder.path / "the table"
    write_deltalake(path, pa.table({"n": [1]}))
    signed = f"http://127.0.0.1:{server.port}/x?X-Amz-Signature=1"
    vector = {
        "storageType": "p",
        "pathOrInlineDv": signed,
        "offset": 1,
        "sizeInBytes": 9,
        "cardinality": 1,
    }
    for changes in [
        {"path": "../other"},
        {"path": f"file://{server.folder}/log"},
        {"deletionVector": vector},
    ]:
        commit_again(path, **changes)
        db.fails(f"SELECT * FROM {ROWSET}", "0A000", "outside its own folder")


def test_a_folder_without_a_log(db, folder):
    folder.write("the table/f", "x")
    db.fails(f"SELECT * FROM {ROWSET}", "58030", "_delta_log")
