"""HI and MEI at 5 cm on simulated orthophotos, through `process`, with no site file."""

from benchmarks.common import make_seed_parser, make_temporary_directory, read_cracks, run_pavescout, score_by_class
from pavescout.simulation.output import write_orthophoto
from pavescout.simulation.scene import Scene, SceneSpec


def main():
    parser = make_seed_parser(__doc__, (9000, 9012))
    parser.add_argument("--gsd", type=float, default=5, metavar="MM")
    parser.add_argument("--model")
    options = parser.parse_args()
    model_options = ["--model", options.model] if options.model else []
    results = []
    for seed in range(*options.seeds):
        scene = Scene.from_seed(SceneSpec(), seed)
        with make_temporary_directory() as directory:
            write_orthophoto(scene, options.gsd / 1000, image_path := directory / "ortho.tif")
            run_pavescout("process", image_path, "--out", survey_directory := directory / "out", *model_options)
            results.append(score_by_class(read_cracks(survey_directory, scene.projection), scene.true_cracks))
        rates = "  ".join(f"{score.hi:5.1%} {score.mei:5.1%}" for score in results[-1].values())
        print(f"seed {seed}, bearing {scene.bearing_deg:3.0f}: {rates}", flush=True)

    print(f"\n{'':22}{'true m':>8}{'found m':>9}{'HI':>7}{'worst':>7}{'MEI':>7}{'worst':>7}")
    for key in results[0]:
        scores = [result[key] for result in results]
        total = sum(scores[1:], scores[0])
        print(
            f"{' '.join(key):22}{total.true_length:8.0f}{total.predicted_length:9.0f}"
            f"{total.hi:7.1%}{max(score.hi for score in scores):7.1%}"
            f"{total.mei:7.1%}{max(score.mei for score in scores):7.1%}"
        )


if __name__ == "__main__":
    main()
