"""Print the seconds per tile of a YOLO network alone on ONNX Runtime, using all cores."""

import argparse
import json

import numpy as np
import onnxruntime

from benchmarks.common import measure_seconds
from pavescout.inference.backend import count_available_cores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tiles", type=int)
    arguments = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count_available_cores()
    session = onnxruntime.InferenceSession(arguments.model, options)
    inputs = {"images": np.random.default_rng(0).random((1, 3, 640, 640), np.float32)}
    durations_s = [measure_seconds(lambda: session.run(None, inputs)) for _ in range(arguments.tiles + 1)]
    print(json.dumps(np.mean(durations_s[1:])))  # the first is a warm-up


if __name__ == "__main__":
    main()
