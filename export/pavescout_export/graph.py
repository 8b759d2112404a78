"""In-place edits to an ONNX graph."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pavescout.arrays import Array
from pavescout.storage.records.models import ImageInput

_FLOAT_NCHW_INPUT = ImageInput(layout="NCHW", dtype="float32")


def prepend_preprocessing(model: onnx.ModelProto, spec: ImageInput = _FLOAT_NCHW_INPUT) -> None:
    """Replace the float input that `spec` describes with the uint8 NHWC input that image decoders produce.

    This quarters the bytes transferred to the back end, and avoids a float copy of the photo.
    """
    graph = model.graph
    float_input = graph.input.pop(0)
    sizes = [size.dim_param or size.dim_value or None for size in float_input.type.tensor_type.shape.dim]
    is_planar = spec.layout == "NCHW"
    shape = [sizes[0], *(sizes[2:] if is_planar else sizes[1:3]), 3]
    graph.input.insert(0, helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))

    nodes: list[onnx.NodeProto] = []

    def append_node(operator: str, operand: Array | None = None, **attributes: Any) -> None:
        name = f"pixels_{operator.lower()}"
        inputs = [nodes[-1].output[0] if nodes else "pixels"]
        if operand is not None:
            inputs.append(f"{name}_by")
            graph.initializer.append(numpy_helper.from_array(operand, inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))

    channel_shape = (3, 1, 1) if is_planar else (3,)
    append_node("Cast", to=TensorProto.FLOAT)  # TensorRT accepts uint8 only as the direct input of a Cast
    if is_planar:
        append_node("Transpose", perm=[0, 3, 1, 2])
    if spec.colour == "BGR":
        append_node("Gather", np.array([2, 1, 0], np.int64), axis=1 if is_planar else 3)
    if any(spec.mean):
        append_node("Sub", (255 * np.reshape(spec.mean, channel_shape)).astype(np.float32))
    append_node("Mul", (1 / (255 * np.reshape(spec.std, channel_shape))).astype(np.float32))
    nodes[-1].output[0] = float_input.name
    for index, node in enumerate(nodes):
        graph.node.insert(index, node)
    onnx.checker.check_model(model)


def strip_metadata(model: onnx.ModelProto) -> None:
    """Remove the exporter's metadata, which contains source paths from the training machine."""
    graph = model.graph
    del graph.metadata_props[:]
    for parts in (graph.node, graph.input, graph.output, graph.value_info, graph.initializer):
        for part in parts:
            del part.metadata_props[:]
