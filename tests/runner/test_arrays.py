import numpy as np
import pytest

from redfarm_model.dtypes import DType
from redfarm_model.errors import SpecError
from redfarm_proto.arrays import array_from, bytes_of, dtype_of, inline_tensor, numpy_dtype


@pytest.mark.parametrize("dtype", DType)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_a_transposed_array_survives_the_round_trip(dtype, shape):
    array = np.arange(np.prod(shape)).astype(numpy_dtype(dtype)).reshape(shape).T
    assert dtype_of(array.dtype) is dtype
    np.testing.assert_array_equal(array_from(inline_tensor(array)), array, strict=True)


def test_bytes_are_little_endian_and_not_copied_needlessly():
    assert bytes(bytes_of(np.array([1], ">i2"))) == b"\x01\x00"
    array = np.arange(4)
    assert np.shares_memory(np.asarray(bytes_of(array)), array)


def test_another_type_is_refused():
    with pytest.raises(SpecError, match="complex64"):
        dtype_of(np.dtype("complex64"))
