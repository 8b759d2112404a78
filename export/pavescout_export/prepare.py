"""Converts an exported model to a validated, simplified graph that takes uint8 tiles."""

import onnx
import onnxslim

from pavescout.errors import PavescoutError
from pavescout.inference.model_loading import OnnxModel
from pavescout_export.graph import prepend_preprocessing

_MIN_OPSET = 13  # the first with per-channel scales, which INT8 needs


def prepare_graph(model: OnnxModel) -> onnx.ModelProto:
    spec = model.manifest.input
    graph = onnx.load_from_string(model.onnx)
    try:
        onnx.checker.check_model(graph)
        if max(opset.version for opset in graph.opset_import if not opset.domain) < _MIN_OPSET:
            graph = onnx.version_converter.convert_version(graph, _MIN_OPSET)
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise PavescoutError(
            f"{model.manifest.file} is not a valid ONNX graph: {error}. "
            f"Export it again, with opset {_MIN_OPSET} or later."
        ) from error
    if spec.dtype != "uint8":
        prepend_preprocessing(graph, spec)
    if spec.size_px:  # a fixed size lets shape arithmetic be constant-folded
        height, width = graph.graph.input[0].type.tensor_type.shape.dim[1:3]
        width.dim_value, height.dim_value = spec.size_px
    graph = simplify_graph(graph)
    for index, node in enumerate(graph.graph.node):
        node.name = f"{node.op_type}_{index}"  # precision is selected by node name, and some nodes have none
    return graph


def simplify_graph(graph: onnx.ModelProto) -> onnx.ModelProto:
    simplified: onnx.ModelProto = onnxslim.slim(graph)
    return simplified
