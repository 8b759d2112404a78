"""Commands that build a reference model and register a survey to it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from pavescout import api
from pavescout.cli import options
from pavescout.cli.options import make_file_option, print_outcome, print_warnings
from pavescout.errors import PavescoutError

if TYPE_CHECKING:
    from pavescout.storage.records.reference import Provenance


def build_reference(
    source_directory: Annotated[
        Path, Argument(metavar="PHOTOS", exists=True, file_okay=False, help="Photos, or a survey directory.")
    ],
    output_directory: Annotated[Path, Option("--out", metavar="REF", file_okay=False, help="The directory to write.")],
    log_paths: options.LogsOption = None,
    gcp_path: Annotated[
        Path | None,
        make_file_option(
            "--gcp",
            "Ground control, as OpenDroneMap's gcp_list.txt; by default the one in PHOTOS. Points "
            "named CHK... are check points.",
        ),
    ] = None,
    check_point_path: Annotated[Path | None, make_file_option("--check", "Check points, in the same format.")] = None,
    cloud_path: Annotated[
        Path | None, make_file_option("--cloud", "A dense cloud of the ground: LAS, LAZ or PLY.")
    ] = None,
    sparse: Annotated[bool, Option("--sparse", help="No dense stereo, even with CUDA.")] = False,
    settings_path: options.SettingsOption = None,
) -> None:
    """Build a site's 3D model, for `refine`.

    It is as accurate as its GNSS or its ground control. A bad reconstruction is refused.
    """
    manifest = api.reference(
        source_directory,
        output_directory,
        log=log_paths,
        gcp=gcp_path,
        check=check_point_path,
        cloud=cloud_path,
        sparse=sparse,
        settings=settings_path,
    )
    from pavescout.reference.files import PLAN_FILENAME

    print_warnings(f"Left out {name}: {reason}." for name, reason in manifest.left_out.items())
    provenance = manifest.provenance
    print(f"{len(manifest.photos)} photos, {manifest.point_count:,} points ({provenance.surface})")
    print(f"  Reprojection error  {provenance.reprojection_px:.2f} px")
    print(f"  Cameras from GNSS   {provenance.gnss_residual_m:.3f} m")
    print(f"  Horizontal datum    {provenance.horizontal_datum}")
    print(f"  Vertical datum      {provenance.vertical_datum}")
    for residual in provenance.residuals:
        vertical = "" if residual.up is None else f", up {residual.up:+.3f}"
        offsets = f"east {residual.east:+.3f}, north {residual.north:+.3f}{vertical}"
        print(f"  {residual.role.capitalize():<8}{residual.name:<11} {offsets} m")
    _print_accuracy(provenance)
    print(f"Plan: {output_directory / PLAN_FILENAME}")


def refine_survey(
    survey_directory: options.SurveyDirectoryArgument,
    reference_directory: Annotated[
        Path | None, Option("--reference", metavar="REF", help="The --out directory of `pavescout reference`.")
    ] = None,
    method: Annotated[
        Literal["pnp", "idw"],
        Option(
            "--method",
            case_sensitive=False,
            help="pnp casts rays from the camera to the ground. idw, far coarser and only for "
            "comparison, averages the five nearest matches.",
        ),
    ] = "pnp",
    undo: Annotated[bool, Option("--undo", help="Go back to the survey's own geometry.")] = False,
) -> None:
    """Place a survey against a reference, to centimetres.

    It writes the report again. A photo that does not register keeps its pose, and is listed.
    """
    if undo == (reference_directory is not None):
        raise PavescoutError("Give either --reference REF, from `pavescout reference`, or --undo.")
    if reference_directory is None:
        print_outcome(api.undo_refinement(survey_directory))
        return
    result = api.refine(survey_directory, reference_directory, method=method)
    for reason, names in result.unregistered.items():
        print_warnings([f"Not registered, since {reason}: {', '.join(names)}."])
    refinement = result.refinement
    photo_count = refinement.registered_count + len(refinement.unregistered)
    print(
        f"{refinement.registered_count} of {photo_count} photos registered. They "
        f"moved a median of {refinement.moved_m:.2f} m, and fit the reference to {refinement.misfit_m:.3f} m."
    )
    _print_accuracy(refinement.provenance)
    print_outcome(result.outcome)


def _print_accuracy(provenance: "Provenance") -> None:
    derivation = "measured at" if provenance.accuracy_from == "check points" else "estimated from"
    print(f"Reference accuracy: {provenance.accuracy_m:.3f} m RMS, {derivation} {provenance.accuracy_from}")
    print_warnings(provenance.cautions)


COMMANDS = {"reference": build_reference, "refine": refine_survey}
