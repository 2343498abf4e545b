"""Lists of characters, as people save them."""

import contextlib
import csv
import io
import itertools
import json
import string
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toyformer import InputError, load_glyphs
from toyformer.commands import glyphs
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.lists import read_character_list


def read(suffix, text):
    path = Path(f"list.{suffix}")
    path.write_bytes(text.encode())
    return read_character_list(path)


def chars(suffix, text):
    return "".join(read(suffix, text).chars)


SAME_TWO = {
    "txt": [
        *("中文", "中\r\n文\r\n", "文 中\u3000中\n\n", "中, 文", "中 , 文", "中、文", "中，文，"),
        *("中\u200b\t文", '"中","文"', "中;文\n中", "U+4E2D u+6587", "U+4E2DU+6587", "U+4E2D 文"),
        *(
            "U+4E2D文",
            "中 U+6587",
            "U+4E2D,文",
            "0x4E2D, 0x6587",
            r"\u4e2d\u6587",
            "&#20013;&#x6587;",
        ),
        "0x4E2D MIDDLE\n0x6587 WRITING",
        "code name\nU+4E2D MIDDLE\nU+6587 WRITING",
        "# Two of them\n#\nU+4E2D ; Han # 1 of 2\n\nU+6587 ; Han\n",
        "U+4E2D MIDDLE\n文",
        "U+4E2D 5\nU+6587 3",
        *(
            "中\t120\n文\t35\n",
            "中\t5\n文\t3",
            "中 120\n文 35",
            "   120 中\n    35 文",
            "中,12\n文,7",
        ),
        "中\tNA\n文\t7",
        "char\tcount\n中\t1,200\n文\t35",
        "1\t中\t0.5\tzhōng\n2\t文\t0.2\twén",
        "中 1,200\n文 3,500",
    ],
    "csv": [
        *(
            '"中","文"\r\n',
            "中;;\n文;;\n;;\n",
            "中文",
            "中、文",
            "中\n文中\n",
            "中文\n中",
            "kanji\n中\n文\n",
        ),
        *("中,4\n文,4", "中;0,5\n文;0,3", "字,次数\n中,12\n文,7", "#,kanji\n1,中\n2,文"),
        *("kanji,count\n中,unknown\n文,7", "sep=,\n中,文\n文,中", "Title,\n中,文\n中,"),
        "sep=;\nkanji;count\n中;12\n文;7",
        "My list,,\n,,\nrank,kanji,meaning\n1,中,middle\n,,\n2,文,a\n",
        'kanji,note\n中,"one, two\nthree"\n文,"a ""b"""',
        "kanji;note\n中;one, two\n文;three",
        "code,char,name\nU+4E2D,中,MIDDLE\nU+6587,文,WRITING",
        "code,name\n0x4E2D,MIDDLE\n0x6587,WRITING",
    ],
    "json": [
        '[{"kanji": "中", "n": null}, {"kanji": "文", "n": 7}]',
        *(
            r'"\u4e2d\u6587"',
            '["中", "文"]',
            '["中文"]',
            '["U+4E2D", "0x6587"]',
            '{"中": 12, "文": 7}',
        ),
        *('{"chars": "中文"}', '{"name": "two", "chars": ["中", "文"]}', '{"0": "中", "1": "文"}'),
        *('[["中", 12], ["文", 7]]', '[{"kanji": "中", "n": 4}, {"n": 4, "kanji": "文"}]'),
    ],
    "jsonl": ['{"c": "中"}\n{"c": "文"}', '{"c": "中", "n": 4}\n{"c": "文", "n": 4}\n'],
    "yaml": ["- 中\n- 文\n", "chars: [中, 文]"],
}


@pytest.mark.parametrize(("suffix", "text"), [(s, t) for s in SAME_TWO for t in SAME_TWO[s]])
def test_every_way_of_listing_two_characters(suffix, text):
    assert chars(suffix, text) == "中文"


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        ("txt", "U+3041-3096", "".join(map(chr, range(0x3041, 0x3097)))),
        ("txt", "U+4E00-U+4E05", "一丁丂七丄丅"),
        ("txt", "U+41-43, U+0061..0062", "ABCab"),
        ("txt", "中 U+0041–U+0043", "ABC中"),
        ("txt", "0x05D0 HEBREW LETTER ALEF", "א"),
        ("txt", "U+0041 - CAPITAL A\nU+0042 - BEE", "AB"),
        ("txt", "U+0065U+0301", "é"),
        ("json", r'["\ud83d\ude00"]', "😀"),
        ("json", '["0", "1", ",", "\\""]', '",01'),
        ("txt", "a 1 b\n2 c 3\n4 5 d", "12345abcd"),
        ("csv", "中文，再见", "中再文见，"),
        ("csv", "ab\ncd\ne", "abcde"),
        ("txt", "a,;,b", ";ab"),
        ("txt", "a;,;b", ",ab"),
        ("txt", "。,、,「", "、。「"),
        ("csv", "a,b,c\n1,2,3", "123abc"),
        ("csv", "digit\n0\n1\n2", "012"),
        ("txt", "abc\nU+4E2D", "abc中"),
        ("csv", "char,count\n0,12\n1,30\na,7\n", "01a"),
        ("txt", '中\t12\n,\t9\n"\t8\n7\t3', '",7中'),
        ("txt", "中 12\n， 9\n文 3", "中文，"),
    ],
)
def test_ranges_names_digits_and_marks(suffix, text, expected):
    assert chars(suffix, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("a\n,\nb", 'ab,"c', "In 1920x1080, 3 of 0x1F; u+ab", "I am\nI was\nI will be\nA cat"),
        *("啊，你好\n哦，再见", "2020\n2021", "a b , c", "#1\n#2", "1, 2, 30", "\tOne, 2\n\tThree"),
        "啊，你好\n哦，再见\n唉，算了\n好，走吧",
        string.punctuation,
        "\n".join(string.punctuation + string.digits),
    ],
)
def test_running_text_keeps_its_digits_and_commas(text):
    assert set(chars("txt", text)) == set("".join(text.split()))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("layout", ["row", "column", "counted"])
def test_all_of_ascii_as_a_spreadsheet_saves_it(separator, layout):
    listed = sorted(string.punctuation + string.digits + string.ascii_letters)
    counted = [["char", "count"], *([char, ord(char)] for char in listed)]
    saved = io.StringIO()
    rows = {"row": [listed], "column": listed, "counted": counted}[layout]
    csv.writer(saved, delimiter=separator).writerows(rows)
    assert read("csv", saved.getvalue()).chars == listed


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        ("csv", "kanji,radical\n語,言\n海,水", "'kanji' and the column 'radical' both hold"),
        ("txt", "a,1\nb,2", "counts or characters"),
        ("csv", "kanji,radical\n語,言\n話,言\n語,口", "'radical' both hold.*each repeats some"),
        ("csv", "old,new,part\n語,语,言\n話,话,言", "'old' and the column 'new' both.*no repeats"),
        ("csv", "aa,bb,cc\n語,语,言\n海,每,水", "'aa', the column 'bb' and the column 'cc' all"),
        ("csv", "radical,kanji\n言,語\n言,話\n,Total", "row 4 of the column 'kanji' holds"),
        ("csv", "kanji,radical\n語,言\n話,言\n海洋,水", "row 4 of the column 'kanji' holds"),
        ("csv", "old,new\n國,国\n人,", "both hold"),
        ("csv", "kanji,n\n中,1\n文,2\nTotal,3", "row 4 of the column 'kanji' holds 'Total'"),
        ("csv", "word,count\n中文,12\n文字,30", "no column has a single character"),
        ("txt", "0xE0\t0x05D0\t# ALEF", "maps one code to another"),
        ("txt", "U+0041 AA\nU+0042 BB\nand more", "'and more' does not start with a code"),
        ("txt", "4E2D\n6587", r"write 4E2D as U\+4E2D"),
        ("txt", "U+3096-3041", "ends before it starts"),
        ("txt", r"\ud83d\ude00", "half of a UTF-16 surrogate pair"),
        ("txt", "U+30??", "not a code"),
        ("json", "[20013, 25991]", "numbers"),
        ("json", '["中",', "line 1 column"),
        ("json", '{"a1": ["中"], "b1": ["文"]}', "not hold a single list"),
        ("json", "[" * 5000, "(recursion|Expecting value)"),
        ("xlsx", "PK", "save it as CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_a_list_that_is_unclear_says_why(suffix, text, cause):
    with pytest.raises(InputError, match=f"list.{suffix}.*{cause}"):
        read(suffix, text)


RADICALS = [
    {"rank": rank, "character": char, "radical": radical, "code": f"U+{ord(char):04X}"}
    for rank, (char, radical) in enumerate(["語言", "話言", "海水", "池水", "林木"], 1)
]


@pytest.mark.parametrize(
    ("suffix", "separator"), [("csv", ","), ("csv", ";"), ("tsv", "\t"), ("txt", "\t")]
)
def test_the_column_of_distinct_characters_is_read_wherever_it_stands(suffix, separator):
    for names in itertools.chain(*(itertools.permutations(RADICALS[0], n) for n in (2, 3, 4))):
        if {"character", "radical"} <= set(names):
            rows = [names, *([str(record[name]) for name in names] for record in RADICALS)]
            assert chars(suffix, "\n".join(map(separator.join, rows))) == "林池海話語", names


def test_a_row_of_units_is_not_taken_for_the_heading():
    found = read("csv", "count,character,radical\n(thousands),,\n1,語,言\n2,話,言")
    assert found.chars == ["話", "語"]
    assert "the column 'character'" in found.how


def test_records_are_read_by_their_distinct_characters():
    assert chars("json", json.dumps(RADICALS)) == "林池海話語"


def test_a_character_repeats_however_it_is_written():
    assert chars("csv", "base,letter\ne\u0301,x\né,y\nU+00E9,z") == "xyz"


def test_a_command_says_why_it_chose_a_column(capsys):
    read("csv", "rank,character,radical\n1,語,言\n2,話,言\n3,海,水")
    glyphs.run(charset="list.csv")
    said = (
        "3 characters, from the column 'character', the only one whose characters are all distinct"
    )
    assert said in " ".join(capsys.readouterr().out.split())


def test_a_first_line_that_may_be_a_heading_is_pointed_out():
    with pytest.warns(UserWarning, match="'ab', counts as characters"):
        assert chars("txt", "ab\n中\n文") == "ab中文"


def test_a_command_says_what_it_read(capsys):
    rows = "".join(f"{chr(0x4E00 + rank)};{rank}\n" for rank in range(2136))
    assert str(read("csv", f"kanji;rank\n{rows}")) == "2,136 characters, from the column 'kanji'"
    read("csv", "kanji;rank\n中;1")
    glyphs.run(charset="list.csv")
    assert "Read list.csv: 1 character, from the column 'kanji'." in capsys.readouterr().out


@pytest.mark.parametrize("code", [0xFA46, 0x2126])
def test_a_character_named_by_its_code_is_not_swapped_for_its_look_alike(code):
    assert chars("txt", f"a U+{code:04X}") == chars("csv", f"a,0x{code:X}") == f"a{chr(code)}"
    named = GlyphSet(load_glyphs("list.csv"))
    assert named.chars[named.rows(chr(code))] == chr(code)
    assert load_glyphs(text=chr(code))["codepoint"][0] != code


def test_typed_text_holds_no_codes():
    assert load_glyphs(text="U+0041,")["char"][:] == sorted("U+041,")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk", "utf-16-le"])
def test_an_encoding_is_marked_or_asked_for(encoding):
    Path("list.txt").write_bytes("中\r\n文".encode(encoding))
    marked = encoding in ("utf-8-sig", "utf-16")
    if not marked:
        with pytest.raises(InputError, match="--encoding"):
            load_glyphs("list.txt")
    assert load_glyphs("list.txt", encoding=None if marked else encoding)["char"][:] == ["中", "文"]


@pytest.mark.parametrize("marked", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_overrides_the_encoding(marked):
    Path("list.txt").write_bytes("\ufeff中文".encode(marked))
    assert read_character_list(Path("list.txt"), "gbk").chars == ["中", "文"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp437", "é░"), ("latin_1", "¡é"), ("utf-7", "中文"), ("hz", "中文"), ("utf-32-le", "中文")],
)
def test_encodings_are_pythons_codecs_and_not_only_the_webs(encoding, text):
    Path("list.txt").write_bytes(text.encode(encoding))
    assert load_glyphs("list.txt", encoding=encoding)["char"][:] == list(text)


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("\ufeff中文".encode("utf-32-le"), None),
        ("\ufeff中文".encode("utf-32-le"), "utf-32"),
        ("\ufeff中文".encode("utf-32-be"), None),
        ("ab".encode("utf-16-le"), None),
        ("a\0b".encode("utf-16"), None),
        (b"a\0b", "gbk"),
    ],
)
def test_marked_utf_32_and_text_with_nuls_are_refused(data, encoding):
    Path("list.txt").write_bytes(data)
    with pytest.raises(InputError, match=r"list\.txt .*is not .* text: save it as UTF-8"):
        load_glyphs("list.txt", encoding=encoding)


HAN = st.characters(min_codepoint=0x4E00, max_codepoint=0x9FA5)


@settings(max_examples=60)
@given(st.dictionaries(HAN, st.integers(0, 999), min_size=2), st.sampled_from(",;\t"))
def test_any_counted_list_gives_its_characters(counts, separator):
    rows = "".join(f"{char}{separator}{count}\r\n" for char, count in counts.items())
    headed = f"char{separator}count\r\n{rows}"
    for suffix, text in [("txt", rows), ("csv", headed), ("json", json.dumps(counts))]:
        assert read(suffix, text).chars == sorted(counts)


PIECES = [*'中a1 ,;\t\n"#-[]{}:', "U+4E2D", "0x41", "4E30", "\\ud83d", "word", "12", "null"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(list(SAME_TWO)))
@pytest.mark.filterwarnings("ignore:the list's first line")
def test_any_file_gives_characters_or_an_input_error(text, suffix):
    with contextlib.suppress(InputError):
        assert all(char in text or "0x" in text or "U+" in text for char in chars(suffix, text))
