import re
from itertools import count

import pytest
from click.testing import CliRunner

from recsys.cli import main
from recsys.data.progress import progress_bar


@pytest.mark.parametrize("command", ["train", "tune", "cv", "ablate"])
def test_help_has_each_flag_once_in_a_group_and_the_regularisers_first(command):
    _, *parts = re.split(r"^(\w[\w ]+):$", CliRunner().invoke(main, [command, "--help"]).stdout, flags=re.M)
    flags = [re.findall(r"^  (?:-h, )?--([\w-]+)", part, re.M) for part in parts[1::2]]
    groups = dict(zip(parts[::2], flags, strict=True))
    assert parts[0] == "Regularisers"
    assert flags[0] == ["weight-decay", "l1", "dropout", "noise", "early-stopping", "patience"]
    assert "user-column" in groups["Reading the data"]
    assert sum(map(len, flags)) == len(main.commands[command].params)  # with --help, and without DATA


def test_a_log_gets_one_progress_bar_a_minute(capsys, monkeypatch):
    monkeypatch.setattr("tqdm.std.time", count().__next__)  # each look at the clock takes a second
    with progress_bar("Training", 150, "epoch") as bar:
        for _ in range(150):
            bar.update()
    drawn = capsys.readouterr().err
    assert drawn.count("Training") == 4  # the start, two minutes, and the end
    assert "150/150" in drawn
