"""Minimal ONNX graphs whose outputs are known exactly."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_convolution_model(path, shape, *layers, channels_last=False):
    """Write a chain of 1 x 1 convolutions with ReLUs between them. Each of `layers` is (weights, biases)."""
    steps = [("Transpose", [], {"perm": [0, 3, 1, 2]})] * channels_last
    weights = []
    for layer_index, (matrix, biases) in enumerate(layers):
        arrays = {f"w{layer_index}": np.array(matrix)[..., None, None], f"b{layer_index}": np.array(biases)}
        weights += [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()]
        steps += [("Relu", [], {})] * bool(layer_index) + [("Conv", list(arrays), {})]
    steps += [("Transpose", [], {"perm": [0, 2, 3, 1]})] * channels_last
    nodes = [
        helper.make_node(operator, [f"t{index}", *operands], [f"t{index + 1}"], **attributes)
        for index, (operator, operands, attributes) in enumerate(steps)
    ]
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info("t0", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(f"t{len(steps)}", TensorProto.FLOAT, [None] * 4)],
        weights,
    )
    opset = [helper.make_opsetid("", 12)]
    onnx.save(helper.make_model(graph, opset_imports=opset, ir_version=8), path)
    return path
