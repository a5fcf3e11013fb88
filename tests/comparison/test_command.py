import json

import numpy as np

from klgui.cli import main
from tests.comparison import planted


def write_wells(path, well_count):
    data = planted.make_wells(well_count=well_count)
    rows = zip(data.get_batch(np.arange(len(data)))[..., 0], data.labels, data.group_ids, strict=True)
    lines = (",".join(map(str, [*values, label, f"w{group}"])) for values, label, group in rows)
    path.write_text("\n".join(["a,b,size,d,e,f,label,dish", *lines]))
    return [str(path), "--set", "group_column=dish", "--set", "label_column=label"]


def test_command_prints_findings(tmp_path, capsys):
    assert main(["compare", *write_wells(tmp_path / "wells.csv", 4), "--control", "dose 1"]) == 0
    assert "size is lower" in capsys.readouterr().out


def test_json_has_null_for_an_unbounded_interval(tmp_path, capsys):
    assert main(["compare", *write_wells(tmp_path / "wells.csv", 3), "--json"]) == 0
    (condition,) = json.loads(capsys.readouterr().out)["conditions"]
    assert condition["interval"] == [None, None] and not condition["enough_groups"]
