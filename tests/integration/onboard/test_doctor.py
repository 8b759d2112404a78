"""`pavescout doctor` on a misconfigured system."""

from benchmarks.common import run_pavescout


def parse_check_results(output):
    return {line[5:15].strip(): line[:5].strip() for line in output.splitlines()}


def test_each_failed_check_states_its_remedy(harness, tmp_path):
    (settings_path := tmp_path / "settings.toml").write_text('[analysis]\nmodel = "missing.json"\n')
    arguments = ["--mavlink", harness.arguments[2], "--photos", harness.photo_directory, "--settings", settings_path]
    result = run_pavescout("doctor", *arguments, "--trigger-timeout", 1, check=False)
    assert result.returncode == 1
    assert [name for name, check_result in parse_check_results(result.stdout).items() if check_result == "FAIL"][
        :2
    ] == ["link", "camera"]
    for remedy in ("Check the cable", "Take a test shot", "Give the .json manifest"):
        assert remedy in result.stdout
