import pytest

from core.model.base import Frozen
from core.model.reasons import Reason, Verbatim, Wording


class Example(Wording):
    QUIET = "{name} has held {gpus:count GPU} for {hours:duration}"
    BECAUSE = "Refused: {cause}."


class Note(Frozen):
    reason: Reason


def test_figures_are_written_in_the_shared_styles():
    assert str(Reason(Example.QUIET, name="api", gpus=2, hours=72)) == "api has held 2 GPUs for 3 days"


def test_a_fact_is_never_read_as_a_template():
    inner = Reason(Example.QUIET, name="{hours.real}", gpus=1, hours=1)
    assert str(Reason(Example.BECAUSE, cause=inner)) == "Refused: {hours.real} has held 1 GPU for 1 h."


@pytest.mark.parametrize("facts", [{}, {"cause": "x", "other": 1}])
def test_facts_that_do_not_match_the_template_are_refused_at_once(facts):
    with pytest.raises(TypeError, match="cause"):
        Reason(Example.BECAUSE, **facts)


def test_a_reason_comes_back_from_json_as_its_words_and_is_still_equal():
    note = Note(reason=Reason(Example.BECAUSE, cause="it is kept"))

    loaded = Note.model_validate_json(note.model_dump_json())

    assert note.reason.kind is Example.BECAUSE
    assert loaded.reason.kind is Verbatim.TEXT
    assert loaded == note
