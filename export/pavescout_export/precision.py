"""Reduces precision in the graph itself, since a strongly typed engine follows the graph's types."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16

from pavescout.arrays import Array, Pixels
from pavescout_export.prepare import simplify_graph

_CONVOLUTION_OPS = ["Conv", "ConvTranspose"]
_LAYOUT_OPS = ("Transpose", "Reshape")


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert `model` to FP16. The outputs, and the arithmetic after the last convolutions, stay in FP32."""
    graph = model.graph
    fp32_nodes = [node.name for node in find_head_nodes(graph) if node.op_type not in _CONVOLUTION_OPS]
    fp32_nodes += [node.name for node in graph.node if graph.input[0].name in node.input]
    fp32_ops = [operator for operator in DEFAULT_OP_BLOCK_LIST if operator != "Upsample"]
    model = convert_float_to_float16(model, keep_io_types=True, op_block_list=fp32_ops, node_block_list=fp32_nodes)
    _remove_cast_round_trips(model.graph)
    return simplify_graph(model)


def to_int8(model: onnx.ModelProto, tiles: Iterable[Pixels]) -> onnx.ModelProto:
    """Insert Q/DQ pairs on each convolution's input and weights, in the only form that TensorRT accepts."""
    options = {
        "ActivationSymmetric": True,
        "WeightSymmetric": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": _CONVOLUTION_OPS,
    }
    return quantise_model(
        model,
        tiles,
        op_types_to_quantize=_CONVOLUTION_OPS,
        activation_type=quantization.QuantType.QInt8,
        nodes_to_exclude=[node.name for node in find_head_nodes(model.graph)],
        extra_options=options,
    )


def quantise_model(model: onnx.ModelProto, tiles: Iterable[Pixels], **options: object) -> onnx.ModelProto:
    """Insert Q/DQ pairs, calibrated on `tiles`."""
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "fp32.onnx"), Path(directory, "int8.onnx")
        onnx.save(model, input_path)
        logging.disable(logging.WARNING)  # the quantiser's warnings do not apply to pavescout's users
        try:
            quantization.quantize_static(
                input_path,
                output_path,
                _TileCalibrationReader(model.graph.input[0], tiles),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=True,
                weight_type=quantization.QuantType.QInt8,
                **options,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(output_path)


def find_head_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the last learned convolutions and all nodes after them, where rounding affects the results most."""
    producer_by_output = {output: node for node in graph.node for output in node.output}

    def follows_softmax(node: onnx.NodeProto | None) -> bool:
        """Detect YOLO's fixed convolution after a softmax, which converts a distribution to a distance."""
        while node and (node := producer_by_output.get(node.input[0])) and node.op_type in _LAYOUT_OPS:
            pass
        return node is not None and node.op_type == "Softmax"

    head: dict[str, onnx.NodeProto] = {}
    pending_names = [output.name for output in graph.output]
    while pending_names:
        node = producer_by_output.get(pending_names.pop())
        if node and node.name not in head and node.op_type != "Shape":
            head[node.name] = node
            if node.op_type not in _CONVOLUTION_OPS or follows_softmax(node):
                pending_names += node.input
    return list(head.values())


def _remove_cast_round_trips(graph: onnx.GraphProto) -> None:
    """Bypass the FP16 casts that the converter inserts between two FP32 nodes, which would round box coordinates."""
    casts = {node.output[0]: node for node in graph.node if node.op_type == "Cast"}

    def get_target_type(cast: onnx.NodeProto) -> int:
        return int(onnx.helper.get_node_attr_value(cast, "to"))

    for cast in casts.values():
        previous = casts.get(cast.input[0])
        if previous and (get_target_type(previous), get_target_type(cast)) == (TensorProto.FLOAT16, TensorProto.FLOAT):
            cast.input[0] = previous.input[0]


class _TileCalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, graph_input: onnx.ValueInfoProto, tiles: Iterable[Pixels]) -> None:
        batch_size = graph_input.type.tensor_type.shape.dim[0].dim_value or 1
        self._feeds = ({graph_input.name: tile[None].repeat(batch_size, axis=0)} for tile in tiles)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)
