import pytest

# Without this, an assertion that fails in a helper shows no values.
pytest.register_assert_rewrite("tests.doubles", "tests.export.programs", "tests.report.tickets", "tests.wine")
