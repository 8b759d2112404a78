"""Quantises pavescout's crack network to the INT8 form that ONNX Runtime runs fastest on a CPU.

Unlike an engine's graph, it uses integers from the input pixels to the last convolution.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from pavescout.arrays import Pixels
from pavescout_export.precision import quantise_model
from pavescout_export.prepare import simplify_graph

# The fast integer convolution needs channel counts in these multiples; other counts run three times slower.
_INPUT_CHANNEL_MULTIPLE, _OUTPUT_CHANNEL_MULTIPLE = 4, 16


def quantise_for_cpu(model: onnx.ModelProto, tiles: Sequence[Pixels]) -> onnx.ModelProto:
    """Return the INT8 graph, calibrated on `tiles`. It takes RGBA input and ignores the alpha channel."""
    model = simplify_graph(model)
    _pad_convolution_channels(model.graph)
    rgba = [np.dstack([tile, tile[..., 0]]) for tile in tiles]
    rgba[0][0, :2] = [[0], [255]]  # makes the calibrated input range exactly that of uint8
    model = quantise_model(
        model,
        rgba,
        op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,  # without VNNI, sums of products of full bytes overflow
    )
    _remove_input_scaling(model.graph)
    return simplify_graph(model)


def _pad_convolution_channels(graph: onnx.GraphProto) -> None:
    """Pad the channel counts with zero weights, which do not change the outputs."""
    graph.input[0].type.tensor_type.shape.dim[3].dim_value = _INPUT_CHANNEL_MULTIPLE
    del graph.value_info[:]
    tensors = {tensor.name: tensor for tensor in graph.initializer}

    def pad_tensor(name: str, *paddings: int) -> None:
        values = numpy_helper.to_array(tensors[name])
        widths = [(0, padding) for padding in (*paddings, 0, 0, 0)[: values.ndim]]
        tensors[name].CopyFrom(numpy_helper.from_array(np.pad(values, widths), name))

    for name in (name for name, tensor in tensors.items() if tensor.dims == [3, 1, 1]):
        pad_tensor(name, _INPUT_CHANNEL_MULTIPLE - 3)  # a per-channel input scale
    for node_index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "Conv":
            continue
        output_count, input_count, kernel_size, _ = tensors[node.input[1]].dims
        if input_count == 3:
            pad_tensor(node.input[1], 0, _INPUT_CHANNEL_MULTIPLE - input_count)
        if kernel_size > 1 and (padding := -output_count % _OUTPUT_CHANNEL_MULTIPLE):
            for name in node.input[1:]:
                pad_tensor(name, padding)
            output_name, padded_name = node.output[0], f"{node.output[0]}_wide"
            slice_arguments = {f"{padded_name}_from": 0, f"{padded_name}_to": output_count, f"{padded_name}_axis": 1}
            for name, value in slice_arguments.items():
                graph.initializer.append(numpy_helper.from_array(np.array([value], np.int64), name))
            node.output[0] = padded_name
            graph.node.insert(node_index + 1, helper.make_node("Slice", [padded_name, *slice_arguments], [output_name]))


def _remove_input_scaling(graph: onnx.GraphProto) -> None:
    """Replace the input's scaling and quantisation, which together are the identity, with a transpose."""
    quantiser = next(node for node in graph.node if node.op_type == "QuantizeLinear")
    quantiser.CopyFrom(helper.make_node("Transpose", [graph.input[0].name], quantiser.output, perm=[0, 3, 1, 2]))
