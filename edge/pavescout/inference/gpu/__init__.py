"""Inference on an NVIDIA GPU. docs/jetson.md lists what is untested on real hardware."""
