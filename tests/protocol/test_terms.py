from holon_protocol.tasks import Move
from holon_protocol.terms import SHAPES


def test_every_move_has_a_shape_that_names_its_task():
    assert all("task" in SHAPES[move][0].model_fields for move in Move)


def test_no_header_can_show_what_the_work_was():
    public = {name for fields, _ in SHAPES.values() for name in fields.model_fields}
    assert not public & {"goal", "input", "result_schema", "text", "data"}
