"""Commands that simulate a survey, and so need no aircraft or data."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from pavescout.cli.options import configure_logging, make_directory_option, print_outcome
from pavescout.errors import PavescoutError

SeedOption = Annotated[int, Option("--seed", min=0, help="The same seed gives the same taxiway and flight.")]
SimulationDirectoryOption = Annotated[Path, make_directory_option("--out", "The directory to write.")]

_MIN_LAYOUT_SIZE_M = {"road": (12, 4), "runway": (28, 10), "runway-end": (160, 18)}
_DEFAULT_SIZE_M, _DEFAULT_RUNWAY_END_SIZE_M = (30, 15), (190, 30)
_DEMO_SPEED_FACTOR = 2


def run_demo(output_directory: SimulationDirectoryOption, seed: SeedOption = 1) -> None:
    """Fly a simulated survey through the daemon, and report on it."""
    from pavescout.onboard.replay import replay_flight
    from pavescout.settings import PciSettings, Settings
    from pavescout.simulation import output
    from pavescout.simulation.flight import FlightSpec
    from pavescout.simulation.scene import Scene, SceneSpec

    configure_logging()
    simulation_directory = output_directory / "simulation"
    _delete_previous_demo(output_directory, simulation_directory)
    scene = Scene.from_seed(SceneSpec(), seed)
    output.write_ground_truth(scene, simulation_directory)
    output.write_flight(scene, FlightSpec(), simulation_directory)
    log_path, photo_directory = simulation_directory / output.LOG_FILE, simulation_directory / output.PHOTO_DIRECTORY
    settings = Settings(pci=PciSettings("D5340", "asphalt"))
    outcome = replay_flight(log_path, photo_directory, output_directory, settings, None, _DEMO_SPEED_FACTOR)
    print_outcome(outcome)
    if outcome:
        detected_length_m = sum(outcome.summary.lengths_m.values())
        true_length_m = sum(crack.length_m for crack in scene.true_cracks)
        print(f"Found {detected_length_m:.1f} m of cracks; the simulated taxiway has {true_length_m:.1f} m.")


def _delete_previous_demo(output_directory: Path, simulation_directory: Path) -> None:
    """Delete the survey in `output_directory` if it is a demo; raise if it is a real survey."""
    from pavescout.storage.database import DATABASE_FILENAME, open_reader

    if not (output_directory / DATABASE_FILENAME).exists():
        return
    with open_reader(output_directory) as survey:
        is_simulated = all(image.name.startswith("SIM_") for image in survey.load_images())
        image_paths = [survey.get_image_path(image) for image in survey.load_images()]
    if not (is_simulated and simulation_directory.is_dir()):
        raise PavescoutError(f"{output_directory} holds a survey that is not a demo. Choose another --out.")
    shutil.rmtree(output_directory / "telemetry", ignore_errors=True)
    copied_paths = [path for path in image_paths if path.parent == output_directory.absolute() / "photos"]
    for path in [*copied_paths, *output_directory.glob(f"{DATABASE_FILENAME}*")]:
        path.unlink(missing_ok=True)


def simulate_survey(
    output_directory: SimulationDirectoryOption,
    seed: SeedOption = 0,
    length_m: Annotated[
        float | None, Option("--length", min=6, max=4000, help="In metres; by default 30, or 190 for a runway end.")
    ] = None,
    width_m: Annotated[
        float | None, Option("--width", min=4, max=80, help="In metres; by default 15, or 30 for a runway end.")
    ] = None,
    bearing_deg: Annotated[float | None, Option("--bearing", help="In degrees; by default from the seed.")] = None,
    layout: Annotated[
        Literal["taxiway", "road", "runway", "runway-end"],
        Option("--layout", case_sensitive=False, help="Which markings it has."),
    ] = "taxiway",
    surface: Annotated[
        Literal["asphalt", "concrete"],
        Option("--surface", case_sensitive=False, help="Concrete has slab joints, and black borders around its paint."),
    ] = "asphalt",
    is_striated: Annotated[bool, Option("--striated", help="Paint a runway end's bars as narrow stripes.")] = False,
    rubber_opacity: Annotated[float, Option("--rubber", min=0, max=1, help="Peak opacity of rubber deposits.")] = 0,
    max_wear: Annotated[float, Option("--wear", min=0, max=0.9, help="Of the most worn marking.")] = 0.5,
    gsd_mm: Annotated[float, Option("--gsd", min=1, max=60, help="Millimetres a pixel.")] = 5,
    photo_size_px: Annotated[
        tuple[int, int], Option("--photo-size", metavar="W H", min=64, max=12000, help="In pixels.")
    ] = (2400, 1600),
    overlap: Annotated[float, Option("--overlap", min=0, max=0.95, help="Forward overlap.")] = 0.7,
    speed_m_s: Annotated[float, Option("--speed", min=0.5, max=30, help="In metres a second.")] = 5,
    gnss_noise_m: Annotated[float, Option("--gnss-noise", min=0, max=5, help="In metres.")] = 0.05,
    gnss_bias_m: Annotated[
        tuple[float, float], Option("--gnss-bias", metavar="EAST NORTH", min=-50, max=50, help="In metres.")
    ] = (0, 0),
    attitude_noise_deg: Annotated[float, Option("--attitude-noise", min=0, max=5, help="In degrees.")] = 0.2,
    shutter_lag_s: Annotated[float, Option("--shutter-lag", min=0, max=0.5, help="In seconds.")] = 0,
    missing_fraction: Annotated[
        float, Option("--missing", min=0, max=1, help="Fraction of shots that save no photo.")
    ] = 0,
    slope: Annotated[float, Option("--slope", min=-0.1, max=0.1, help="Rise along the taxiway.")] = 0,
    takeoff_above_m: Annotated[
        float, Option("--takeoff-above", min=-5, max=5, help="Take-off point above the pavement, in metres.")
    ] = 0,
    autopilot: Annotated[
        Literal["ardupilot", "px4"], Option("--autopilot", case_sensitive=False, help="Whose messages the log holds.")
    ] = "ardupilot",
    blur_range: Annotated[
        tuple[int, int] | None, Option("--blur", metavar="FIRST LAST", help="Shots to smear with motion.")
    ] = None,
    plan_path: Annotated[
        Path | None, Option("--mission", metavar="FILE", exists=True, help="Fly this .plan, as a later battery.")
    ] = None,
    geotagged: Annotated[
        bool, Option("--geotagged/--no-geotagged", help="Write each pose into its photo, as DJI does.")
    ] = False,
    with_photos: Annotated[bool, Option("--photos/--no-photos", help="Fly the survey.")] = True,
    with_orthophoto: Annotated[bool, Option("--orthophoto/--no-orthophoto", help="Render the orthophoto.")] = True,
) -> None:
    """Render a taxiway with known cracks, and fly over it.

    Writes photos/, flight.tlog, orthophoto.tif and truth/.
    """
    from pavescout.flight.mission_files import decode_qgc_plan
    from pavescout.simulation import output
    from pavescout.simulation.flight import BOOT_UTC, FlightSpec
    from pavescout.simulation.scene import Scene, SceneSpec

    default_length_m, default_width_m = _DEFAULT_RUNWAY_END_SIZE_M if layout == "runway-end" else _DEFAULT_SIZE_M
    length_m, width_m = length_m or default_length_m, width_m or default_width_m
    min_length_m, min_width_m = _MIN_LAYOUT_SIZE_M.get(layout, (0, 0))
    if length_m < min_length_m or width_m < min_width_m:
        raise PavescoutError(f"A {layout} needs --length {min_length_m} and --width {min_width_m}, or more.")
    spec = SceneSpec(
        length_m,
        width_m,
        bearing_deg,
        layout=layout,
        max_wear=max_wear,
        surface=surface,
        has_black_borders=surface == "concrete",
        is_striated=is_striated,
        rubber_opacity=rubber_opacity,
    )
    scene = Scene.from_seed(spec, seed)
    output.write_ground_truth(scene, output_directory)
    if with_photos:
        flight = FlightSpec(
            photo_px=photo_size_px,
            gsd_mm=gsd_mm,
            height_m=max(14, 0.7 * max(photo_size_px) * gsd_mm / 1000),
            overlap=overlap,
            speed_m_s=speed_m_s,
            gnss_noise_m=gnss_noise_m,
            gnss_bias_m=gnss_bias_m,
            attitude_noise_deg=attitude_noise_deg,
            shutter_lag_s=shutter_lag_s,
            missing_fraction=missing_fraction,
            slope=slope,
            takeoff_above_m=takeoff_above_m,
            blurred_shots=range(blur_range[0], blur_range[1] + 1) if blur_range else range(0),
            boot_utc=BOOT_UTC + (3600 if plan_path else 0),
        )
        mission = decode_qgc_plan(plan_path.read_bytes(), scene.projection) if plan_path else None
        output.write_flight(scene, flight, output_directory, geotagged, autopilot == "px4", mission)
        photo_directory, log_path = output_directory / output.PHOTO_DIRECTORY, output_directory / output.LOG_FILE
        print(f"Try: pavescout process {photo_directory} --log {log_path} --out survey")
    if with_orthophoto:
        output.write_orthophoto(scene, gsd_mm / 1000, output_directory / output.ORTHOPHOTO_FILE)
        print(f"Try: pavescout process {output_directory / output.ORTHOPHOTO_FILE} --out ortho-survey")


COMMANDS = {"demo": run_demo, "simulate": simulate_survey}
