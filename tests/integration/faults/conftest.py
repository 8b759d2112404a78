import pytest

from tests.support.sequence_inputs import open_sequence_inputs


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with open_sequence_inputs(tmp_path_factory.mktemp("inputs")) as inputs:
        yield inputs
