"""From a graph's nodes to boxes: one for each value that the user's own code could have held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.core.graph import Leaf, Node, ancestry
from autodiff.core.origin import Scope, operation_name, scopes, user_line, user_place
from autodiff.core.primitive import NUMBERS
from autodiff.core.saving import restore_non_finite
from autodiff.drawing.formula import formula, operand_texts
from autodiff.drawing.names import Names, instructions
from autodiff.drawing.picture import Box, Group, Picture, plural
from autodiff.drawing.values import is_kept, trouble
from autodiff.ops.registry import identity
from autodiff.state import read

Operand = tuple[Any, Node | None]  # an argument's value, and its node if it tracks a gradient


class Reader:
    """Reads the graph behind `results`, with layers open down to `depth` and functions closed.

    The nodes of one closed call make a unit. A unit gets a box for each of its values that is used outside.
    Nodes in `examples` track a gradient only so that what is done to them is recorded.
    """

    def __init__(
        self, results: list[Node], names: Names, grads: dict[Node, Any], depth: float, examples: set[Node]
    ) -> None:
        self.results, self.names, self.grads, self.depth = set(results), names, grads, depth
        self.examples = examples
        self.nodes = ancestry(results)
        restore_non_finite(self.nodes)
        self.boxes: dict[Node, Box] = {}
        self.leaves: dict[Any, Box] = {}
        self.seen: list[Any] = []  # constants, kept alive while they are known by id
        self.nests: dict[Scope | None, tuple[tuple[Scope, ...], Scope | None]] = {}
        self.groups: dict[Scope, Group] = {}
        self.parameters: dict[int, dict[Any, str]] = {}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for parent in filter(None, node.parents):
                self.users[parent].append(node)

    def picture(self) -> Picture:
        for node in self.nodes:
            if not node.parents:  # a variable, or the argument of a transform
                if node in self.results:
                    self.boxes[node] = self.variable(node, None, ())
            elif self.is_shown(node):
                self.boxes[node] = self.operation(node)
        for node in self.results:
            self.boxes[node].is_result = True
        return Picture(list(self.boxes.values()))

    @property
    def deepest(self) -> int:
        """How many levels of layers the picture has open."""
        return max((len(around) for around, _ in self.nests.values()), default=0)

    @property
    def shallowest(self) -> int:
        """The least depth that is worth a picture: a lone model, closed, says nothing."""
        outermost = {around[0] for around, _ in self.nests.values() if around}
        return int(len({id(scope.subject) for scope in outermost}) == 1)

    def nest(self, node: Node) -> tuple[tuple[Scope, ...], Scope | None]:
        """The open scopes around a node, outermost first, and the closed one that is its unit, if any."""
        if node.scope not in self.nests:
            around = tuple(scopes(node))[::-1]
            closed = (i for i, scope in enumerate(around) if scope.kind == "function" or i >= self.depth)
            first = next(closed, len(around))
            self.nests[node.scope] = around[:first], around[first] if first < len(around) else None
        return self.nests[node.scope]

    def is_shown(self, node: Node) -> bool:
        if node in self.results or getattr(node, "name", None) is not None:
            return True
        unit = self.nest(node)[1]
        if node.primitive is identity and not getattr(node, "blamed", False):
            source: Any = node.parents[0]
            if unit is None or not source.parents or self.nest(source)[1] is not unit:
                return False
        return unit is None or any(self.nest(user)[1] is not unit for user in self.users[node])

    def insides(self, node: Node) -> tuple[set[Node], list[Operand]]:
        """The nodes that `node`'s box stands for, and what goes into them, in order: (value, its node)."""
        inside, operands = {node}, []
        stack = list(zip(node.args, node.parents))[::-1]
        while stack:
            value, parent = stack.pop()
            while parent is not None and self.is_alias(parent):
                parent = parent.parents[0]
            if parent is None or not parent.parents or parent in self.boxes:
                operands.append((value, parent))
            elif parent not in inside:
                inside.add(parent)
                stack += list(zip(parent.args, parent.parents))[::-1]
        return inside, operands

    def is_alias(self, node: Node) -> bool:
        return bool(node.parents) and node.primitive is identity and node not in self.boxes

    def operation(self, node: Node) -> Box:
        around, unit = self.nest(node)
        inside, operands = self.insides(node)
        box = Box("operation", value=node.out, grad=self.grads.get(node), line=user_line(node))
        box.groups = tuple(map(self.group, around))
        if any(scope.kind == "backward" for scope in scopes(node)):
            box.kind = "backward"
        box.layers = tuple(id(scope.subject) for scope in scopes(node) if scope.kind == "layer")
        box.name, box.site = self.name_and_site(node)
        if unit is None or unit.kind == "function":
            box.operation = operation_name(node)
            if len(inside) == 1 or (box.operation == "matmul" and len(operands) == 2):
                box.title = formula(node, self.connect(box, node, operands, around))
            else:
                box.title = box.operation
                box.inputs = self.sources(operands, around)
        else:
            group, hidden = self.group(unit), self.parameters_of(unit)
            box.title, box.operation = group.title, group.subtitle or group.title
            box.inputs = self.sources([each for each in operands if each[1] not in hidden], around)
            # A mask that the layer drew looks like data that it was given. Only the first input can be data.
            box.inputs[1:] = [s for s in box.inputs[1:] if s.kind != "constant" or s.name]
            size = sum(leaf.tensor().size for leaf in hidden)
            box.details = [
                ", ".join(filter(None, [group.subtitle, plural(size, "parameter") if size else ""]))
            ]
            if unit.kind == "layer":
                box.kind = "layer"
        box.alarms = _alarms(box, inside)
        return box

    def connect(self, box: Box, node: Node, operands: list[Operand], around: tuple[Scope, ...]) -> list[Any]:
        """Give a simple operation its inputs. Returns each operand's name, or its value if it is a number."""
        texts = dict(enumerate(operand_texts(node)))
        spelled = []
        for i, (value, parent) in enumerate(operands):
            if type(value) in NUMBERS:
                spelled.append(value)
                continue
            if parent is None and box.operation == "matmul":
                value = _as_given(value, i, *operands[1 - i], node)
            source = self.source(value, parent, around)
            text = texts.get(i)
            if source.name is None and text and (parent is None or (source.is_leaf and "(" not in text)):
                source.name = text
            box.inputs.append(source)
            spelled.append(source.name)
        return spelled

    def sources(self, operands: list[Operand], around: tuple[Scope, ...]) -> list[Box]:
        """The inputs of a closed call. Its own numbers, masks and tables are its insides, and stay out."""
        found = (
            self.source(value, parent, around) for value, parent in operands if type(value) not in NUMBERS
        )
        return [
            s
            for s in found
            if s.kind != "constant" or s.name or (s.value.ndim and s.value.dtype.kind in "fc")
        ]

    def name_and_site(self, node: Node) -> tuple[str | None, Any]:
        name, place = getattr(node, "name", None), user_place(node)
        if name is None:
            name = self.names.of_node(node)
        if place is None:
            return name, operation_name(node)
        # One instruction can make many values, as sum(terms) does. Only the last is the one assigned.
        if name is None and not any(_same_place(user, place) for user in self.users[node]):
            name = self.names.assigned(place.code, place.offset)
        return name, (place.code, instructions(place.code)[place.offset][0], operation_name(node))

    def source(self, value: Any, parent: Node | None, around: tuple[Scope, ...]) -> Box:
        if parent is None:
            return self.constant(value, around)
        return self.boxes[parent] if parent in self.boxes else self.variable(parent, value, around)

    def variable(self, leaf: Any, value: Any, around: tuple[Scope, ...]) -> Box:
        """A layer's parameter is drawn inside each call of the layer."""
        while around and leaf not in self.parameters_of(around[-1]):
            around = around[:-1]
        if (leaf, around) not in self.leaves:
            name = getattr(leaf, "name", None)
            if name is None:
                name = self.parameters_of(around[-1])[leaf] if around else self.names.of_node(leaf)
            if type(leaf) is not Leaf:
                value = leaf.out
            elif not is_kept(value) and (tensor := leaf.tensor()) is not None:
                value = read(tensor)
            box = Box("variable", name=name, value=value, grad=self.grads.get(leaf), site=leaf)
            if leaf in self.examples:
                box.kind = "constant"
            box.groups, box.alarms = tuple(map(self.group, around)), _alarms(box, [])
            self.leaves[leaf, around] = box
        return self.leaves[leaf, around]

    def constant(self, value: Any, around: tuple[Scope, ...]) -> Box:
        if id(value) not in self.leaves:
            name = self.names.of_constant(value)
            box = Box("constant", name=name, value=value, site=id(value))
            box.alarms = _alarms(box, [])
            if name is None:
                box.groups = tuple(map(self.group, around))
            elif is_kept(value):  # each use of an ndarray has its own copy
                box = self.leaves.setdefault((name, value.shape, hash(np.asarray(value).tobytes())), box)
            self.leaves[id(value)] = box
            self.seen.append(value)
        return self.leaves[id(value)]

    def group(self, scope: Scope) -> Group:
        if scope not in self.groups:
            if scope.kind == "backward":
                self.groups[scope] = Group("backward", f"backward of {operation_name(scope.subject)}")
            else:
                kind = "" if scope.subject is None else type(scope.subject).__name__
                self.groups[scope] = Group("layer", scope.name, "" if kind == scope.name else kind)
        return self.groups[scope]

    def parameters_of(self, scope: Scope) -> dict[Any, str]:
        """The leaves of a layer's parameters, with the layer's names for them."""
        layer = scope.subject
        if id(layer) not in self.parameters:
            named: Any = getattr(layer, "named_parameters", tuple)()
            self.parameters[id(layer)] = {p._node: name for name, p in dict(named).items() if p._node}
        return self.parameters[id(layer)]


def _as_given(constant: Any, side: int, value: Any, partner: Node | None, node: Node) -> Any:
    """A constant vector as it was before `matmul` made a row or a column of it."""
    rank = getattr(partner, "out", value).ndim
    if is_kept(constant) and constant.ndim == 2 and constant.shape[side] == 1 and node.out.ndim < rank:
        return constant.squeeze(side)
    return constant


def _same_place(node: Node, place: Node | Scope) -> bool:
    other = user_place(node)
    return other is not None and other.code is place.code and other.offset == place.offset


def _alarms(box: Box, inside: Iterable[Node]) -> list[str]:
    """A NaN begins where none went in, and an infinity where only finite numbers did."""
    alarms = []
    if (found := trouble(box.value)) and all(is_kept(source.value) for source in box.inputs):
        given = {trouble(source.value) for source in box.inputs}
        if "NaN" not in given and found not in given:
            alarms.append(f"{found} begins here")
    if not alarms and any(getattr(node, "blamed", False) for node in inside):
        alarms.append("non-finite gradient begins here")
    return alarms
