"""Dialects, encodings, headers and footers of delimited text."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile

import pytest
from ensemblery.tables import limits
from ensemblery.tables.readers import blocks

HEADER = "city,price,day,y\n"
BODY = "Zürich,1234.5,2024-03-25,a\nMálaga,7.25,2024-03-04,b\nKöln,80,2024-12-31,a\n"
CLEAN_CSV = HEADER + BODY
EXPECTED_ROWS = [
    {"city": "Zürich", "price": 1234.5, "day": "2024-03-25", "y": "a"},
    {"city": "Málaga", "price": 7.25, "day": "2024-03-04", "y": "b"},
    {"city": "Köln", "price": 80, "day": "2024-12-31", "y": "a"},
]
GERMAN_CSV = "city;price;day;y\nZürich;1.234,50;25.03.2024;a\nMálaga;7,25;04.03.2024;b\nKöln;80,00;31.12.2024;a\n"


def make_zip(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def format_lines(template, text=CLEAN_CSV, separator=","):
    return "".join(template.format(line.replace(",", separator)) + "\n" for line in text.splitlines())


FILES = {
    "clean": CLEAN_CSV,
    "byte order mark and CRLF": CLEAN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "doubled CR": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no last line end": CLEAN_CSV.strip(),
    "UTF-16 with tabs": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN_CSV.encode("utf-16-le"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN_CSV),
    "German Excel": GERMAN_CSV.encode("cp1252"),
    "German with a title": "Preise, Stand März\n\n" + GERMAN_CSV,
    "pipes": CLEAN_CSV.replace(",", "|"),
    "aligned by spaces": format_lines("  {}", separator="   "),
    "Markdown": format_lines("| {} |", HEADER + "---,---,---,:-:\n" + BODY, " | "),
    "all in quotes": format_lines('"{}"', separator='","'),
    "single quotes": format_lines("'{}'", separator="','"),
    "padded quotes": format_lines('"{}" ', separator='" , "'),
    "padded cells": format_lines(" {} ", separator=" ,  "),
    "separator line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "separator at each line's end": format_lines("{},"),
    "separator at each row's end": HEADER + format_lines("{},", BODY),
    "separator at the header's end": format_lines("{},", HEADER) + BODY,
    "empty first column": format_lines(",{}"),
    "title and empty rows": "Prices,,,\n,,,\n" + CLEAN_CSV + ",,,\n\n",
    "title in the middle": ",Prices,,\n" + CLEAN_CSV,
    "export details": "Exported by,Ann\nRows,3\nOn,2024-01-01\n\n" + CLEAN_CSV,
    "export details without a gap": "Exported by,Ann\nRows,3\n" + CLEAN_CSV,
    "comments": "# made by hand, twice, with care, at home, today\n# really\n" + CLEAN_CSV,
    "many comments": "# a note\n\n" * 100 + CLEAN_CSV,
    "a year as the title": "2024\n" + CLEAN_CSV,
    "names of column groups": "Place,Sale,,\n" + CLEAN_CSV,
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "empty rows between": CLEAN_CSV.replace("a\n", "a\n\n,,,\n  \n,,,,,,\n"),
    "empty row below the header": HEADER + "\n" + BODY,
    "repeated header": CLEAN_CSV.replace("Köln", HEADER + "Köln"),
    "total row": CLEAN_CSV + "Total,1321.75,,\n",
    "total and average": CLEAN_CSV + "\nTOTAL:,1321.75,,\nAverage,440.58,,\n",
    "total without a label": CLEAN_CSV + ",1321.75,,\n",
    "notes": CLEAN_CSV + "\nSource: our own shops,,,\nAll prices are net\n",
    "row count": CLEAN_CSV + "(3 rows)\n",
    "end-of-file character": CLEAN_CSV + "\x1a",
    "end-of-file character after a cell": CLEAN_CSV.strip() + "\x1a",
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "gzipped UTF-16": gzip.compress(CLEAN_CSV.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zip": make_zip(prices=CLEAN_CSV),
}


@pytest.mark.parametrize("name", FILES)
def test_dialect_variant_reads_like_plain_csv(read_rows, name):
    assert read_rows(FILES[name]) == EXPECTED_ROWS


@pytest.mark.parametrize("name", FILES)
def test_detected_options_round_trip(read_content, read_rows, name):
    assert read_rows(FILES[name], **read_content(FILES[name]).profile.reading.model_dump()) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("clean", []),
        ("title and empty rows", ["title_rows"]),
        ("empty rows between", ["empty_rows"]),
        ("repeated header", ["repeated_header"]),
        ("total row", ["footer_rows"]),
        ("German Excel", ["encoding_guessed"]),
    ],
)
def test_skipped_rows_and_guessed_encodings_have_warnings(read_content, name, codes):
    assert [warning.code for warning in read_content(FILES[name]).profile.warnings] == codes


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Genève", "£5"]),
        ("cp1252", ["Größe"]),
        ("cp1252", ["Perú", "Forlì", "Öl", "naïve", "Zoë", "Québec", "Bogotá"]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp932", ["東京", "さいたま"]),
        ("gbk", ["北京", "广州"]),
    ],
)
def test_code_page_is_detected(read_rows, encoding, words):
    text = "city,y\n" + "".join(f"at {word},1\n" for word in words)
    assert [row["city"] for row in read_rows(text.encode(encoding))] == [f"at {word}" for word in words]


def test_encoding_warning_suggests_cp1250(read_content, read_rows):
    content = "city,y\nŁódź,1\nKraków,2\nGdańsk,3\n".encode("cp1250")
    assert "cp1250" in read_content(content).profile.warnings[0].message
    assert read_rows(content, encoding="cp1250")[0]["city"] == "Łódź"


def test_encoding_is_detected_from_late_non_ascii_byte(read_rows):
    assert read_rows(("city,y\n" + "Bonn,1\n" * 30_000 + "Köln,2\n").encode("cp1252"))[-1]["city"] == "Köln"


def test_decoding_error_has_line_number(get_read_error):
    error = get_read_error(b"city,y\nBonn,1\nK\xf6ln,2\n", encoding="utf-8")
    assert error.faults[0].line == 3
    assert "`encoding`" in str(error)


@pytest.mark.parametrize(
    ("raw_cell", "cell"),
    [
        ('5" disk', '5" disk'),
        ('"5"" disk"', '5" disk'),
        ('"a, b"', "a, b"),
        (' "a, b"', "a, b"),
        ('"Big" Joe', '"Big" Joe'),
        ('"never closed', '"never closed'),
        ('"one, two\nthree"', "one, two\nthree"),
        (r'"say \"hi\" now, ok"', 'say "hi" now, ok'),
        ('"C:\\"', "C:\\"),
    ],
)
def test_quoted_cells_are_parsed(read_rows, raw_cell, cell):
    assert read_rows(f'item,y\nfirst,1\n{raw_cell},2\n"last",3\n') == [
        {"item": "first", "y": 1},
        {"item": cell, "y": 2},
        {"item": "last", "y": 3},
    ]


def test_stray_quotes_around_rows_are_rejected(read_rows, get_read_error):
    text = 'item,y\na,1\n"b,2\nc,3\ndisk 5",4\ne,5\n'
    error = get_read_error(text)
    assert error.faults[0].line == 3
    assert "`quote`" in str(error)
    assert len(read_rows(text, quote="none")) == 5
    assert len(read_rows(text, quote='"')) == 3


@pytest.mark.parametrize("block_bytes", [16, 2**22])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x,y\n1,a\n2,5,b\n3,a\n4,a\n5,5,b\n6,a\n", [3, 6]),
        ('Title\n\nx,y\r\n1,"a\r\nb"\r\n\r\n3,a\r\n2,5,b\r\n4,a', [8]),
        ('x,y\n1,5" disk\n2,"a\nb"\n2,5,b\n3,c\n', [5]),
        ("x,y\n1,5,a\n2,5,b\n", [2, 3]),
        ("x,y\n1,a\n2,b\n3,5,\n", [4]),
        ("x,y,\n1,a\n2,b\n3,5,c\n", [4]),
        ("x,y\n1,a,\n2,b,\n3,5,c\n", [4]),
        ("x,z,y\n1,5,2,5,3,5\n2,5,3,5,4,5\n", [2, 3]),
    ],
)
def test_overlong_rows_have_line_numbers(get_read_error, monkeypatch, text, lines, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 1)
    assert [error.line for error in get_read_error(text).faults] == lines


def test_short_row_is_kept_with_warning(read_content):
    table = read_content("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert table.preview_rows(3)[1] == {"a": 4, "b": 5, "c": None}
    assert "line 3" in table.profile.warnings[0].message


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("39, clerk, 7, low\n50, cook, 8, high\n", ["column_1", "column_2", "column_3", "column_4"], 2),
        ("|a note\n39,?,a\n50,8,b\n51,9,b\n", ["column_1", "column_2", "column_3"], 3),
        ("5,,\n6,1,2\n7,3,4\n", ["column_1", "column_2", "column_3"], 3),
        ("p,x,s\ne,x,y\np,b,s\ne,b,y\n", ["column_1", "column_2", "column_3"], 4),
        ("0,1,2\n1,2,3\n2,3,4\n", ["column_1", "column_2", "column_3"], 3),
        ("1999,2004,a\n2001,2003,b\n1990,2010,a\n", ["column_1", "column_2", "column_3"], 3),
        ("1;5\n2;6\n", ["column_1", "column_2"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("NA,NA,a\n1,2,b\n3,4,b\n", ["column_1", "column_2", "column_3"], 3),
        ("p,x\ne,y\n" * 5, ["column_1", "column_2"], 10),
        ("Woods, all\nwood,kind,y\nash,hard,a\nfir,soft,a\n", ["wood", "kind", "y"], 2),
        ("wood,,y\nash,hard,a\nfir,soft,a\n", ["wood", "column_2", "y"], 2),
        ("wood,kind\nash,hard\nfir,soft\n", ["wood", "kind"], 2),
        ("Woods\n\nwood,kind,y\nash,hard,a\nfir,soft,b\n", ["wood", "kind", "y"], 2),
        ("land,2019,2020\nPeru,1.5,2\nChad,3,4\n", ["land", "2019", "2020"], 2),
        ("land,2020\nPeru,1.5\nChad,3\n", ["land", "2020"], 2),
        ("2019,2020,2021\n1900,2100,2000\n2010,1950,1999\n", ["2019", "2020", "2021"], 2),
        ("land,1/22/20,1/23/20\nPeru,1,2\nChad,3,4\n", ["land", "1/22/20", "1/23/20"], 2),
        ("0,1,2\n5,1,7\n2,2,4\n", ["0", "1", "2"], 2),
        ("0,1,y\n0.5,1.5,a\n2.5,2,b\n", ["0", "1", "y"], 2),
        ("400,402,404,y\n0.1,0.3,0.2,a\n0.2,0.1,0.4,b\n", ["400", "402", "404", "y"], 2),
        ("x,5,y\n1,2,a\n3,4,b\n", ["x", "5", "y"], 2),
        (",y\n0,a\n1,b\n", ["column_1", "y"], 2),
        ("a,,a,a_2, A \n1,2,3,4,5\n", ["a", "column_2", "a_3", "a_2", "A"], 1),
        ('"x" "y"\n"1" 5 "a b"\n"2" 6 "c"\n', ["column_1", "x", "y"], 2),
        ('"net\nprice",y\n1,a\n', ["net\nprice", "y"], 1),
        ("#,y\n1,a\n2,b\n", ["#", "y"], 2),
        ("[id],y\n1,a\n2,b\n", ["[id]", "y"], 2),
        ("price, net;y\n1,5;a\n2,5;b\n", ["price, net", "y"], 2),
        ("tags,y\na;b,1\nc;d,2\n", ["tags", "y"], 2),
        ("y\ttags\n1\ta,b,c\n2\td,e,f\n", ["y", "tags"], 2),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ("full name\nAnn Lee\nBob Ray\n", ["full name"], 2),
        ("x\n1\n\n3\n\n", ["x"], 3),
    ],
)
def test_header_and_delimiter_are_detected(read_content, text, names, row_count):
    table = read_content(text)
    assert (list(table.columns), len(table)) == (names, row_count)


def test_unknown_second_row_requires_header_rows_option(read_rows, get_read_error):
    text = "height,mass,y\nnet,gross,\n170,60,a\n180,80,b\n160,50,a\n"
    error = get_read_error(text)
    assert error.faults[0].line == 2
    assert "`header_rows`" in str(error)
    assert read_rows(text, header_rows=2)[0] == {"height net": 170, "mass gross": 60, "y": "a"}
    assert read_rows(text, description_rows=1)[0] == {"height": 170, "mass": 60, "y": "a"}


@pytest.mark.parametrize(
    "text",
    [
        "firm,land,sales\nShell,UK,5\nEni,Italy,4\nBP,UK,6\nTotal,France,7\n",
        "area,sales\nNorth,1\nTotal,1\nNorth,2\nTotal,4\n",
        "x,y\n1,a\n2,b\n5,a\n7,\n",
        "name,x,y\nAnn,1,a\nBob,2,b\nCy,5,a\nDi,,\n",
    ],
)
def test_last_data_row_is_not_a_footer(read_content, text):
    assert len(read_content(text)) == 4


def test_full_width_title_requires_skip_rows_option(get_read_error):
    assert "`skip_rows` to 1" in str(get_read_error("Sales, March\nx,y\n1,a\n2,b\n3,a\n"))


def test_unlabeled_total_is_detected_by_sums(read_content):
    assert (
        len(
            read_content(
                "shop,x,y\n" + "".join(f"s{index},{index},{index % 2}\n" for index in range(30)) + "Everything,435,15\n"
            )
        )
        == 30
    )


def test_options_override_detection(read_rows):
    assert len(read_rows(FILES["total row"], skip_footer=0)) == 4
    assert read_rows(CLEAN_CSV, skip_footer=1) == EXPECTED_ROWS[:2]
    assert read_rows("a,b,c,d\n1,2,3,4\n" + CLEAN_CSV, skip_rows=2) == EXPECTED_ROWS
    assert read_rows("1,2\n3,4\n", header_rows=1) == [{"1": 3, "2": 4}]
    assert read_rows(CLEAN_CSV.replace(",", "~"), delimiter="~") == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n \n", "no rows"),
        (HEADER, "no rows"),
        (HEADER + ",,,\n", "no rows"),
        (b"%PDF-1.7\n1 0 obj\n", "not a table"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "not a table"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
        (gzip.compress(CLEAN_CSV.encode())[:-12], "truncated"),
        (bz2.compress(CLEAN_CSV.encode())[:12] + bytes(99), "damaged"),
        (make_zip(train=CLEAN_CSV, test=CLEAN_CSV), "'train', 'test'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_table_content_is_rejected(get_read_error, content, expected_message):
    assert expected_message in str(get_read_error(content))


def test_size_limits_are_enforced(get_read_error, monkeypatch):
    assert "columns" in str(get_read_error("a," * limits.MAX_COLUMNS + "a\n1\n"))
    assert "cells" in str(get_read_error("a," * 20_000 + "a\n" + "1\n" * 100_000))
    assert "A line" in str(get_read_error("a,b\n1," + "x" * (limits.MAX_LINE_BYTES + 2**23)))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert "rows" in str(get_read_error(CLEAN_CSV))


def test_concatenated_files_may_each_have_a_bom(read_rows):
    assert read_rows("\ufeffa,b\n1,2\n\ufeffa,b\n3,4\n") == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def test_leading_total_label_without_a_matching_sum_has_warning(read_content):
    assert [warning.code for warning in read_content("name,n\nTotal,9\nAnn,1\nBob,2\n").profile.warnings] == [
        "possible_total"
    ]


def test_year_header_is_detected_above_increasing_numbers(read_rows):
    assert read_rows("2019,2020,2021\n5,6,7\n8,9,10\n")[0] == {"2019": 5, "2020": 6, "2021": 7}


@pytest.mark.parametrize("label", ["Total sales", "All", "Closing balance"])
def test_ambiguous_total_label_requires_matching_sums(read_content, label):
    table = "name,v,w\nA,10,1\nB,-20,2\nC,15,4\n"
    assert len(read_content(f"{table}{label},5,7\n")) == 3
    assert len(read_content(f"{table}{label},5,8\n")) == 4


def test_tab_in_space_aligned_file_is_whitespace(read_rows):
    rows = read_rows('18.0   8   307.0\t"old coupe"\n15.0   8   350.0\t"new van"\n16.0   6   ?\t"bus"\n')
    assert [list(row.values()) for row in rows[::2]] == [[18, 8, 307, "old coupe"], [16, 6, None, "bus"]]


@pytest.mark.parametrize("text", ["a^b\n1^2\n3^4\n", '"a,b"\n"1,x"\n"3,y"\n'])
def test_unsplit_rows_have_warning(read_content, text):
    assert [warning.code for warning in read_content(text).profile.warnings] == ["one_column"]


def test_sql_shell_output_is_parsed(read_rows):
    border = "+---+------------------------+\n"
    body = "".join(f"| {index} | 25.03.2024 14:30 Uhr |\n" for index in range(8))
    content = f"{border}| n | at |\n{border}{body}{border}8 rows in set\n"
    assert read_rows(content) == [{"n": index, "at": "2024-03-25T14:30:00"} for index in range(8)]
