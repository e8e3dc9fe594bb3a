import pytest
from hypothesis import given
from hypothesis import strategies as st

from redfarm.conformance.random_specs import random_spec
from redfarm_model.definition import define_reduction
from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_model.layout import layout_from_fields, parse_layout
from redfarm_model.schedule import Schedule
from redfarm_model.view import check_schedule


@pytest.mark.parametrize(
    ("fields", "lanes", "rule"),
    [
        ({"batch_tile": [1, -2]}, None, "batch_tile must be at least 1"),
        ({"batch_tile": [1, 2], "thread_tile": [4]}, None, "thread_tile has 1 and batch_tile"),
        ({"thread_tile": [1, 2048]}, None, "span 2048 lanes, and a sub-group has at most 1024"),
        ({"batch_tile": [1, 1 << 40]}, None, "covers at most"),
        ({"thread_tile": [1, 4], "thread_strides": [1, 0]}, None, "stride must be above 0"),
        ({"thread_tile": [4, 4], "thread_strides": [2, 1]}, None, "thread strides overlap"),
        ({"subgroup_tile": [3, 2], "subgroup_strides": [1, 4]}, None, "subgroup strides overlap"),
        ({"thread_tile": [16, 4]}, 32, "span 64 lanes"),
        ({"thread_tile": [3, 1]}, 32, "must divide the sub-group size"),
        ({"thread_tile": [1, 6]}, None, "must be powers of two"),
        ({"thread_tile": [3, 2], "thread_strides": [1, 3]}, None, "must be powers of two"),
        ({"thread_tile": [4]}, None, "has rank 1, but the shape 8x8 has rank 2"),
    ],
)
def test_an_unsound_layout_is_refused_with_its_rule(fields, lanes, rule):
    with pytest.raises(SpecError, match=rule):
        check_schedule(
            define_reduction("add", DType.F32, [8, 8], [1]),
            Schedule(layout=layout_from_fields(fields), subgroup_size=lanes),
        )


def test_text_is_read_as_it_stands_in_a_file():
    text = """#rows = #iree_vector_ext.nested_layout<\r
        thread_tile = [2, 8],  // sixteen lanes <in all>
        thread_strides=[8,1], element_tile = [ 1 , 4 ]
    >"""
    assert parse_layout(text) == layout_from_fields({"thread_tile": [2, 8], "element_tile": [1, 4]})


@given(st.randoms(use_true_random=True))
def test_a_printed_layout_reads_back(random):
    layout = layout_from_fields(random_spec(random).get("layout", {}))
    assert parse_layout(str(layout)) == layout


@given(st.lists(st.sampled_from([*"[],= -1>2<", "thread_tile", "batch_tile", "//", "\n", "٣"])))
def test_any_text_is_a_layout_or_a_clear_error(pieces):
    try:
        layout = parse_layout(f"#iree_vector_ext.nested_layout<{''.join(pieces)}>")
    except SpecError as error:
        field = error.field
    else:
        field = "layout" if parse_layout(str(layout)) == layout else ""
    assert field == "layout"
