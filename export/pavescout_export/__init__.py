"""Prepares ONNX graphs, and builds TensorRT engines from them."""
