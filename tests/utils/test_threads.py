import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from engine.utils.threads import limit_to_one_thread


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_thread_limits_restore_original_count():
    np.ones((2, 2)) @ np.ones(2)
    with threadpool_limits(2, "blas"):
        original_counts, first_limit, second_limit = (
            get_blas_thread_counts(),
            limit_to_one_thread(),
            limit_to_one_thread(),
        )
        first_limit.__enter__()
        second_limit.__enter__()
        first_limit.__exit__(None, None, None)
        assert get_blas_thread_counts() <= {1}
        second_limit.__exit__(None, None, None)
        assert get_blas_thread_counts() == original_counts
