from tests.conftest import cluster, pytest_runtest_makereport, stage  # noqa: F401
