from contextvars import copy_context

import pytest

from recsys.errors import ON_COMMAND_LINE, RecsysError

SPELLINGS = {
    "give --unrated -1; or --scale -1,10.": "give unrated=-1; or scale=(-1, 10).",
    "--skip-bad-rows would skip 1 row": "skip_bad_rows would skip 1 row",
    "use --split random, or --no-ratings if": "use split='random', or ratings=False if",
    "the user's --encoding cp1252 isn't": "the user's encoding='cp1252' isn't",
    "run `recsys train a --out b` on 'x --y' in a/--z": "run `recsys train a --out b` on 'x --y' in a/--z",
}


@pytest.mark.parametrize("flags", SPELLINGS)
def test_python_reads_keywords_where_the_command_line_reads_flags(flags):
    assert str(RecsysError(flags)) == SPELLINGS[flags]
    command = copy_context()
    command.run(ON_COMMAND_LINE.set, True)
    assert command.run(str, RecsysError(flags)) == flags
