"""Length F1 on real images of the graphs that `export` builds engines from, run on the CPU."""

import argparse
from pathlib import Path

from benchmarks.common import make_temporary_directory, run_pavescout
from benchmarks.real_cracks import EVALUATION_SET, TABLE_HEADER, format_row, run_evaluation
from pavescout.inference.model_loading import list_default_manifests, load_model, write_manifest
from pavescout_export.rounding import emulate_fp16_rounding

CALIBRATION_SET = "cracks/rdd-drone-sealed/images"  # another road, country and camera


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    (manifest_path,) = (path for path in list_default_manifests() if path.stem == "cracks")
    print(TABLE_HEADER)
    for precision in ("fp32", "fp16", "int8"):
        with make_temporary_directory() as directory:
            options = ["--precision", precision, "--photos", data_directory / CALIBRATION_SET, "--out", directory]
            divergence = run_pavescout("export", manifest_path, *options).stdout.split()[1]
            (path,) = directory.glob("*.json")
            model = emulate_fp16_rounding(load_model(path))
            path.with_suffix(".onnx").write_bytes(model.onnx)
            write_manifest(model.manifest, path)
            units = run_evaluation(data_directory / EVALUATION_SET, path)["units"]
            print(format_row(f"{precision}, drift {divergence}", units), flush=True)


if __name__ == "__main__":
    main()
