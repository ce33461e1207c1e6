import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.imaging.statistics import compute_median_magnitude


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.sampled_from([1, 3, 1000, 10**9]), st.sampled_from([1e-30, 1, 1e20]))
def test_median_magnitude_matches_sort_with_ties(count, value_range, scale):
    values = (np.random.default_rng(count).integers(-value_range, value_range, count) * scale).astype(np.float32)
    assert compute_median_magnitude(values) == np.sort(np.abs(values))[count // 2]
