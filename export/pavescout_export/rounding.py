"""Emulates a GPU's FP16 rounding on the CPU.

ONNX Runtime runs an FP16 graph entirely in FP32, so its outputs would show neither rounding nor overflow.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pavescout.inference.model_loading import OnnxModel


def emulate_fp16_rounding(converted_model: OnnxModel) -> OnnxModel:
    """Return the graph in FP32, with each FP16 tensor cast to FP16 and back."""
    model = onnx.shape_inference.infer_shapes(converted_model.onnx)
    graph = model.graph
    fp16_names = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    del graph.value_info[:]
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes if attribute.HasField("t"))):
        if tensor.data_type == TensorProto.FLOAT16:
            fp32_values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(fp32_values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT

    nodes = []
    for node in graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in fp16_names:
                node.output[index] = unrounded_name = f"{name}_exact"
                nodes += [
                    helper.make_node("Cast", [unrounded_name], [f"{name}_half"], to=TensorProto.FLOAT16),
                    helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT),
                ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return OnnxModel.from_graph(converted_model.manifest, model.SerializeToString())
