import pytest

from rankloop.errors import Refused
from retrieval.generators.options import GenerationOptions


def test_values_are_read_as_people_type_them():
    options = GenerationOptions.parse({"limit": "1e3", "only_new": " Yes", "precision": "FP32", "temperature": 1})
    assert (options.limit, options.only_new, options.precision, options.temperature) == (1000, True, "fp32", 1.0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"limt": 1}, "no setting 'limt'.*limit"),
        ({"limit": "1.5"}, "limit must be a whole number"),
        ({"temperature": "nan"}, "temperature must be a number from 0 to 5"),
        ({"top_p": None}, "top_p must be"),
        ({"only_new": "maybe"}, "true or false"),
        ({"precision": "fp8"}, "one of auto, fp32, bf16"),
    ],
)
def test_a_bad_value_is_refused_by_name(given, message):
    with pytest.raises(Refused, match=message):
        GenerationOptions.parse(given)
