import pytest

pytest.register_assert_rewrite("tests.manual.claims", "tests.manual.reader")
