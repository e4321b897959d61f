"""Headers with units, questions or years, and files without one."""

import numpy as np
import pytest

ANSWERS = "".join(f"{20 + index},{index % 5 + 1},{('Yes', 'No')[index % 2]}\n" for index in range(12))
QUESTIONS = 'How old are you?,"Rate us, from 1 to 5",Would you order again?\n'
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in (1, 2, 3)) + "\n"
OPINIONS = "Agree,Disagree\nDisagree,Agree\nAgree,Agree\n" * 3


@pytest.mark.parametrize(
    ("header", "descriptions", "body"),
    [
        ("Q1,Q2,Q3\n", QUESTIONS, ANSWERS),
        ("age,score,again\n", QUESTIONS + IMPORT_IDS, ANSWERS),
        ("Q1,Q2,Q3\n", IMPORT_IDS, ANSWERS),
        ("Q1,Q2,Q3\n", "Age,Score,Again\n", ANSWERS),
        ("age,inc,y\n", "Age,Income,Again\n", ANSWERS),
        ("Q1,Q2\n", "The staff were friendly,The food was good\n", OPINIONS),
        ("age,speed,y\n", "years,km/h,\n", ANSWERS),
        ("age,speed,y\n", "[a],(knots),-\n", ANSWERS),
        ("age,speed,y\n", ",m/s²,\n", "3,4,Yes\n"),
    ],
)
def test_description_rows_are_skipped_and_reported(read_content, read_rows, header, descriptions, body):
    content = header + descriptions + body
    table = read_content(content)
    assert table.preview_rows(100) == read_rows(header + body)
    assert "description_rows" in [warning.code for warning in table.profile.warnings]
    assert read_rows(content, **table.profile.reading.model_dump()) == table.preview_rows(100)


@pytest.mark.parametrize("extra_count", [0, 4], ids=["few sub-headers", "many sub-headers"])
def test_sub_headers_name_the_columns_of_one_question(read_content, extra_count):
    extras = [f"Other {index}" for index in range(extra_count)]
    lines = [
        ["Respondent ID", "Your age?", "Which pets?", "", *[""] * extra_count],
        ["", "Open-Ended Response", "Cat", "Dog", *extras],
        *([str(100 + index), str(20 + index), "Cat" * (index % 2), "Dog", *extras] for index in range(8)),
    ]
    content = "".join(",".join(line) + "\n" for line in lines)
    table = read_content(content)
    assert list(table.columns)[:4] == ["Respondent ID", "Your age?", "Which pets? Cat", "Which pets? Dog"]
    assert len(table) == 8
    assert list(read_content(content, **table.profile.reading.model_dump()).columns) == list(table.columns)


@pytest.mark.parametrize(
    "content",
    [
        "question,answer\nWhat is the time?,It is noon now\nWho are you?,I am Ann\nWhere is it?,In the car\n",
        "size,mass,sex\nnot yet known,on request,F\n1,2,M\n3,4,F\n",
        "size,sex,n\nm,F,\ns,M,3\nl,F,4\n",
        "name,city,n\nAnn Marie Lee,Rio de Janeiro,\nBob,Bonn,3\nCy,Bonn,4\n",
    ],
)
def test_unusual_first_row_is_data(read_content, content):
    assert len(read_content(content)) == 3


def test_scoring_file_skips_description_rows(make_training_set, write_file):
    content = "age,score,y\n" + QUESTIONS + IMPORT_IDS + ANSWERS
    training_set = make_training_set(content)
    np.testing.assert_array_equal(training_set.schema.encode_file(write_file(content))[0], training_set.values)


@pytest.mark.parametrize(
    ("first_line", "row_count"),
    [
        ("ham\tsee you at noon", 9),
        ("spam\tOk", 9),
        ("rare\tcall me back about the parcel at noon", 9),
        ("label\ttext", 8),
        ("spam\tmessage", 8),
    ],
)
def test_header_of_labeled_text_is_detected(read_content, first_line, row_count):
    body = "".join(f"{('ham', 'spam')[index % 2]}\tcall me at gate {index}\n" for index in range(8))
    assert len(read_content(f"{first_line}\n{body}")) == row_count


def test_year_header_may_have_empty_columns(read_content):
    content = "land,2021,2022,2023,2024,\n" + "".join(f"L{index},,{index}.5,{index},,\n" for index in range(5))
    assert list(read_content(content).columns) == ["land", "2021", "2022", "2023", "2024"]
    assert len(read_content(content, reader_version=1)) == 6
