from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidsmon.comparison.files import Catalogue
from nidsmon.comparison.protocols import PROTOCOLS, thesis_split
from nidsmon.training.kinds import families, family_names


@pytest.fixture
def catalogue(shared):
    return Catalogue([shared / "datasets"])


@given(st.lists(st.booleans(), max_size=300))
def test_the_thesis_split_uses_each_row_once_and_trains_on_normal_rows(labels):
    is_attack = np.array(labels, bool)
    training, testing, unsampled = thesis_split(is_attack)
    assert sorted([*training, *testing, *unsampled]) == list(range(len(labels)))
    assert not is_attack[training].any() and is_attack[unsampled].all()
    assert len(training) == int(0.75 * (len(training) + len(testing)))


def test_nsl_kdd_has_the_rows_of_the_thesis_and_the_usual_families(catalogue):
    split = PROTOCOLS["nsl-kdd-thesis"].split(catalogue)
    assert len(split.training) == 65_829
    assert Counter(split.pool.is_attack[split.testing]) == {False: 77_054 - 65_829, True: 10_719}
    in_test_file = families(split.pool.kinds[split.origins == "KDDTest+.txt.gz"], "nsl-kdd")
    assert Counter(in_test_file) == {"normal": 9711, "DoS": 7458, "Probe": 2421, "R2L": 2754, "U2R": 200}
    assert set(families(split.pool.kinds, "nsl-kdd")) == {"normal", *family_names("nsl-kdd")}


def test_unsw_nb15_without_its_ttl_columns(catalogue):
    split = PROTOCOLS["unsw-nb15-no-ttl"].split(catalogue)
    assert not [name for name in split.pool.table.column_names if "ttl" in name]
    assert Counter(split.pool.is_attack[split.testing]) == {False: 5088, True: 5550}
    assert set(families(split.pool.kinds, "unsw-nb15")) == {"normal", *family_names("unsw-nb15")}


@pytest.mark.parametrize("name", ["kyoto-jan-feb", "mawilab-003"])
def test_a_table_that_names_no_attacks(catalogue, name):
    split = PROTOCOLS[name].split(catalogue)
    assert set(split.pool.kinds) == {"normal", "attack"}
    assert not set(split.origins[split.training]) & set(split.origins[split.testing])


def test_tables_are_found_by_name_once_each(tmp_path):
    for name in ("a/KDDTest-21.arff", "b/kddtest-21.TXT.gz", "KDDTrain+_20Percent.txt", "KDDTrain+.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    catalogue = Catalogue([tmp_path])
    assert catalogue.find(["KDDTest-21"]) == [tmp_path / "b/kddtest-21.TXT.gz"]
    assert PROTOCOLS["nsl-kdd-train-test21"].missing(catalogue) == ["KDDTrain+"]
