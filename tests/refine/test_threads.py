"""The limit on NumPy's threads lasts only while poseprior works."""

import pytest
from threadpoolctl import ThreadpoolController

from poseprior.kernels.blas import one_blas_thread


def test_the_users_setting_returns_when_the_last_caller_leaves():
    blas = ThreadpoolController().select(internal_api="openblas")
    if not blas.info():
        pytest.skip("this NumPy does not use OpenBLAS")

    def threads():
        return [library["num_threads"] for library in blas.info()]

    with blas.limit(limits=2):
        users = threads()  # Some packages bring an OpenBLAS that is built for one thread.
        with one_blas_thread:
            with pytest.raises(ZeroDivisionError):
                one_blas_thread(lambda: 1 / 0)()
            assert sum(threads()) < sum(users)
        assert threads() == users
