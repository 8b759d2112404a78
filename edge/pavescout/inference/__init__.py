"""Runs ONNX models: loading, tiling, back ends and YOLO decoding."""
