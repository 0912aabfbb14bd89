import pytest

from crossblock.errors import InputError
from crossblock.io import load_dataset

DATA = "id,group,412.07,urea,Citrate\nA,x,1,2,3\nB,y,2,3,5\nC,x,4,1,2\n"


@pytest.fixture
def load_groups(write_file):
    def load_groups(text):
        dataset = load_dataset(
            write_file(DATA), target="group", variable_groups=write_file(text, "groups.csv")
        )
        return dataset.variable_groups.to_dict()

    return load_groups


@pytest.mark.parametrize(
    "text",
    [
        "name,pathway\nurea,n\ncitrate,c\n412.07,n\nother,z\n",
        "urea,n\ncitrate,c\n412.07,n\n",
        "sep=,\nname,pathway\nurea,n\ncitrate,c\n412.07,n\n",
        "# Pathways\n# Source: KEGG\nname,pathway\nurea,n\ncitrate,c\n412.07,n\n",
        "pathway;name\nn;urea\nc;citrate\nn;412.07\n",
        '"","x"\n"urea","n"\n"citrate","c"\n"412.07","n"\n',
        '"","name","set"\n"1","urea","n"\n"2","citrate","c"\n"3","412.07","n"\n',
    ],
)
def test_variable_groups_load_in_any_layout(text, load_groups):
    assert load_groups(text) == {"412.07": "n", "urea": "n", "Citrate": "c"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,pathway\nurea,n\ncitrate,NA\n412.07,n\n", "no group to 'Citrate'"),
        ("name,pathway\nurea,n\ncitrate,c\n412.07,n\nurea,c\n", "both 'n' and 'c'"),
    ],
)
def test_invalid_variable_groups_are_rejected(text, message, load_groups):
    with pytest.raises(InputError, match=message):
        load_groups(text)
