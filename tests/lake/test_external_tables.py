"""External tables over text: their formats, their limits on bad rows, and their place in queries."""

import gzip

import pytest


def create(db, columns, format_options="", options="", codec=""):
    format_options = f", FORMAT_OPTIONS ({format_options})" if format_options else ""
    db.run(f"""
        DROP EXTERNAL TABLE IF EXISTS e; DROP EXTERNAL FILE FORMAT IF EXISTS f;
        CREATE EXTERNAL FILE FORMAT f WITH (FORMAT_TYPE = DELIMITEDTEXT {format_options} {codec});
        CREATE EXTERNAL TABLE e ({columns})
        WITH (LOCATION = '/d/', DATA_SOURCE = here, FILE_FORMAT = f {options})""")


@pytest.mark.parametrize(
    ("contents", "options", "rows"),
    [
        ('1|"a"|2024-02-01\r2||\r\n', "", [(1, '"a"', "2024-02-01"), (2, None, None)]),
        ("|NULL|\n", "", [(None, "NULL", None)]),
        ("||\n", "USE_TYPE_DEFAULT = TRUE", [(0, "", "1900-01-01")]),
        (
            '1\t"a\tb"\t\n',
            r"FIELD_TERMINATOR = '\t', STRING_DELIMITER = '0x22'",
            [(1, "a\tb", None)],
        ),
        (
            "1,*~a,*~*~b*~,\n",
            "FIELD_TERMINATOR = ',', STRING_DELIMITER = '*~'",
            [(1, "a,*~b", None)],
        ),
        ("title\nheader\n1|a|\n", "FIRST_ROW = 3", [(1, "a", None)]),
        ("1|é|\n".encode("utf-16-le"), "ENCODING = 'UTF16'", [(1, "é", None)]),
        ("1|a|01-Feb-24\n", "DATE_FORMAT = 'dd-MMM-yy'", [(1, "a", "2024-02-01")]),
        ("1|a|2024-01-02\n", "DATE_FORMAT = 'yyyy-dd-MM'", [(1, "a", "2024-02-01")]),
    ],
)
def test_format_options(db, folder, contents, options, rows):
    folder.write("d/f", contents)
    create(db, "n int, s nvarchar(9), d date", options)
    assert db.rows("SELECT n, s, d::text FROM e") == rows


def test_date_formats(db, folder):
    folder.write("d/f", "02/01/2024 01:02:03.456 PM +01:00\n")
    create(db, "t timestamptz", "DATE_FORMAT = 'MM/dd/yyyy hh:mm:ss.fff tt zzz'")
    assert db.value("SELECT t::text FROM e") == "2024-02-01 12:02:03.456+00"
    create(db, "t timestamptz")
    db.fails("SELECT * FROM e", "22007", "line 1", "DATE_FORMAT")
    folder.write("d/f", "01/02/55\n")
    create(db, "d date", "DATE_FORMAT = 'dd/MM/yy'")
    assert db.value("SELECT d::text FROM e") == "1955-02-01"
    create(db, "d date", "DATE_FORMAT = 'dd/MM/yyyy'")
    db.fails("SELECT * FROM e", "22007")


def test_compression(db, folder):
    folder.write("d/f", gzip.compress(b"1\n"))
    create(db, "n int", codec=", DATA_COMPRESSION = 'org.apache.hadoop.io.compress.GzipCodec'")
    assert db.value("SELECT n FROM e") == 1


def test_each_query_reads_the_files_as_they_are(server, db, folder):
    create(db, "n int")
    db.run("CREATE VIEW v AS SELECT sum(n) FROM e")
    db.run(f"ALTER DATABASE {folder.path.name} SET RESULT_SET_CACHING ON")
    db.fails("SELECT * FROM v", "58P01")
    folder.write("d/_SUCCESS", "x")
    assert db.value("SELECT * FROM v") is None
    folder.write("d/a", "1\n")
    assert db.value("SELECT * FROM v") == 1
    folder.write("d/deeper/b", "2\n")
    assert db.value("SELECT * FROM v") == 3
    db.run("DROP EXTERNAL TABLE e CASCADE")
    assert len(folder.files()) == 3


def test_a_count_of_bad_rows(db, folder):
    folder.write("d/f", "1|a\nx|b\n3\n4|\n")
    columns = "n int, s text NOT NULL"
    create(db, columns)
    db.fails("SELECT s FROM e", "22P02", 'line 2, column "n"', "REJECT_VALUE")
    create(db, columns, options=", REJECT_TYPE = VALUE, REJECT_VALUE = 2")
    db.fails("SELECT count(*) FROM e", "23502", "line 4")
    create(db, columns, options=", REJECT_VALUE = 3, REJECTED_ROW_LOCATION = 'd'")
    for _ in range(2):
        assert db.value("SELECT count(*) FROM e") == 1
        assert db.notices[-1] == "3 rows were rejected"
    rows = [
        it.read_text() for it in folder.files("d/_rejectedrows") if it.name.endswith(".Row.Txt")
    ]
    assert rows == ["x|b\n3\n4|\n"] * 2


def test_a_percentage_of_bad_rows(db, folder):
    folder.write("d/f", "x\n" * 3 + "1\n" * 17)
    options = ", REJECT_TYPE = PERCENTAGE, REJECT_VALUE = {}, REJECT_SAMPLE_VALUE = {}"
    for percent, sample in [(30, 10), (15.0, 20)]:
        create(db, "n int", options=options.format(percent, sample))
        assert db.value("SELECT count(*) FROM e") == 17
    create(db, "n int", options=options.format(29.9, 10))
    db.fails("SELECT count(*) FROM e", "22P02", "3 of 10 rows")


def test_folders_as_columns(db, folder):
    folder.write("d/year=2023/city=A%2FB/f", "1\n")
    folder.write("d/year=2024/city=__HIVE_DEFAULT_PARTITION__/f", "2\n")
    create(db, "year int, n int, city text")
    assert db.rows("SELECT * FROM e ORDER BY n") == [(2023, 1, "A/B"), (2024, 2, None)]
    folder.write("d/year=2025/city=C/f", "never read\n")
    assert db.value("SELECT sum(n) FROM e WHERE year < 2025") == 3
    assert "Files Read: 1 of 3" in str(db.rows("EXPLAIN SELECT n FROM e WHERE year = 2024"))


def test_joins_and_statistics(db, folder):
    folder.write("d/f", "".join(f"{n}|{n % 4}\n" for n in range(1000)))
    create(db, "n int, k int")
    db.run("CREATE TABLE t WITH (DISTRIBUTION = HASH(n)) AS SELECT * FROM e WHERE n < 10")
    assert (
        db.value(
            "SELECT count(*) FROM e JOIN t USING (k) WHERE e.n IN (SELECT n FROM e a WHERE a.k = t.n)"
        )
        == 1000
    )
    db.run("CREATE STATISTICS by_k ON e (k)")
    plan = str(db.rows("EXPLAIN SELECT k, count(*) FROM e GROUP BY k"))
    assert "rows=1000" in plan and "rows=4" in plan


def test_row_security(db, folder):
    folder.write("d/f", "1|ann\n2|bob\n")
    create(db, "n int, who text", options=", REJECT_VALUE = 0")
    db.run(
        "CREATE FUNCTION own(@who text) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS ok WHERE @who = USER_NAME()"
    )
    db.run("""CREATE SECURITY POLICY p ADD FILTER PREDICATE dbo.own(who) ON dbo.e;
        CREATE USER ann WITHOUT LOGIN; GRANT SELECT ON e TO ann""")
    db.run("EXECUTE AS USER = 'ann'")
    assert db.rows("SELECT * FROM e") == [(1, "ann")]
    folder.write("d/g", "confidential|bob\n")
    assert "confidential" not in db.fails("SELECT * FROM e", "22P02")
