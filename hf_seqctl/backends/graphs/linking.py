"""From a skeleton to a session: each placeholder becomes ONNX operations on the model's weights."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper
from torch import Tensor, nn

from ...runtime.linear import matrix_of
from .quantization import InputProfile, quantized
from .skeletons import BLOCK_INPUT, DOMAIN, OPSET, PRODUCT

#: The input that carries a length adapter's features.
FEATURES = "features"
_ORT = "com.microsoft"


class Linker:
    """Collects the operations and constants of one session."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}

    def add(self, kind: str, *inputs: Any, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """An input is the name of a value, or a constant. Returns the name of the first output."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        outputs = outputs or [f"linked.{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def _constant(self, value: Any) -> str:
        name = f"constant.{len(self._constants)}"
        self._constants[name] = np.asarray(value.detach() if isinstance(value, Tensor) else value, order="C")
        return name

    def products(
        self, hidden: str, matrix: Tensor, bias: Tensor | None, profile: InputProfile | None, widths: Sequence[int] = ()
    ) -> list[str]:
        """`hidden @ matrix.T + bias`, in parts of `widths`. With a `profile` of `hidden`, in int8."""
        sizes = list(widths) or [len(matrix)]
        if profile is None:
            outputs = [self.add("MatMul", hidden, part.T) for part in matrix.split(sizes)]
        else:
            weights, scales, smoothing = quantized(matrix, profile.channels)
            hidden = self.add("Mul", hidden, smoothing)
            if profile.uneven_rows:
                peak = self.add("ReduceMax", self.add("Abs", hidden), [-1])
                peak = self.add("Add", peak, np.float32(1e-20))
                hidden = self.add("Div", hidden, peak)
            outputs = [
                self.add("DynamicQuantizeMatMul", hidden, part.T, scale, domain=_ORT)
                for part, scale in zip(weights.split(sizes), scales.split(sizes), strict=True)
            ]
            if profile.uneven_rows:
                outputs = [self.add("Mul", output, peak) for output in outputs]
        if bias is None:
            return outputs
        return [self.add("Add", output, part) for output, part in zip(outputs, bias.split(sizes), strict=True)]

    def session(self, inputs: Sequence[Any], outputs: Sequence[Any], **graph: Any) -> onnxruntime.InferenceSession:
        large = {name: array for name, array in self._constants.items() if array.size > 64}
        constants = [
            _external(name, array) if name in large else onnx.numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
        ]
        constants += graph.pop("initializer", [])
        model = helper.make_model_gen_version(
            helper.make_graph(self.nodes, DOMAIN, inputs, outputs, constants, **graph),
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        model.opset_import.append(helper.make_opsetid(_ORT, 1))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        # Threads that waited busily after a run would take the cores from the next session.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # Shapes change at every step.
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, large.values()))
        options.add_external_initializers(list(large), values)
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _external(name: str, array: np.ndarray) -> onnx.TensorProto:
    """A constant whose data is handed over separately, as a graph may not hold more than 2 GB."""
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=name)
    return tensor


def float_value(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)


def link(
    skeleton: onnx.ModelProto,
    model: nn.Module,
    profiles: Mapping[str, InputProfile],
    block_weights: Tensor | None,
    fuse: bool,
) -> onnxruntime.InferenceSession:
    """`profiles` has the layers to run in int8. `block_weights` [blocks, features, width] are a length adapter's."""
    graph, linker, inputs = skeleton.graph, Linker(), list(skeleton.graph.input)
    readers = defaultdict(list)
    for node in graph.node:
        if node.op_type == PRODUCT:
            readers[node.input[0]].append(node)
    for node in graph.node:
        if node.op_type == BLOCK_INPUT and block_weights is not None:
            [added] = linker.products(FEATURES, block_weights[int(_layer(node))].T, None, None)
            linker.add("Add", node.input[0], added, outputs=node.output)
            inputs = [*graph.input, float_value(FEATURES)]
        elif node.op_type == BLOCK_INPUT:
            linker.add("Identity", node.input[0], outputs=node.output)
        elif node.op_type != PRODUCT:
            linker.nodes.append(node)
        elif group := readers.pop(node.input[0], None):
            _link_products(linker, group, model, profiles.get(_layer(node)), fuse)
    return linker.session(inputs, graph.output, initializer=graph.initializer)


def _link_products(
    linker: Linker, group: Sequence[onnx.NodeProto], model: nn.Module, profile: InputProfile | None, fuse: bool
) -> None:
    """Placeholders that read the same input. Fusing them saves operations, and costs a copy of the output."""
    layers: list[Any] = [model.get_submodule(_layer(node)) for node in group]
    matrices, names = list(map(matrix_of, layers)), [node.output[0] for node in group]
    matrix, widths, bias = torch.cat(matrices).float(), list(map(len, matrices)), None
    if any(layer.bias is not None for layer in layers):
        pairs = zip(layers, widths, strict=True)
        bias = torch.cat([torch.zeros(width) if layer.bias is None else layer.bias.float() for layer, width in pairs])
    if fuse and len(group) > 1:
        [output] = linker.products(group[0].input[0], matrix, bias, profile)
        linker.add("Split", output, widths, outputs=names, axis=-1)
        return
    for output, name in zip(linker.products(group[0].input[0], matrix, bias, profile, widths), names, strict=True):
        linker.add("Identity", output, outputs=[name])


def _layer(placeholder: onnx.NodeProto) -> str:
    return placeholder.attribute[0].s.decode()
