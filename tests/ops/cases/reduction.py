from tests.ops.harness import EVERY, Case, call


def reducing(d):
    return call(x := d.array(), axis=d.axes(x), keepdims=d.flag())


CASES = [Case(name, reducing, EVERY) for name in ("sum", "mean", "any", "all")]
