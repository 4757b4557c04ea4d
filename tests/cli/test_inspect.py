"""`nowcast inspect`, and what every command does with a mistyped path or Ctrl-C."""

import signal
import subprocess
import sys

import builders
import numpy as np
import pytest
from typer.testing import CliRunner

from workbench.cli import app

CLEAN = builders.weather(hours=16)


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


def test_every_file_and_variable_is_accounted_for(tmp_path):
    images = (CLEAN[["ir105"]] - 273.15).rename(ir105="Tb").drop_isel(time=14)
    images["Tb"].attrs["units"] = "degC"
    images.assign(quality=images["Tb"].drop_attrs()).to_netcdf(tmp_path / "images.nc")
    CLEAN[["rain"]].to_netcdf(tmp_path / "rain.nc")
    (tmp_path / "README").touch()
    (tmp_path / "more.nc.gz").touch()
    result = inspect(tmp_path)
    for said in (
        "20 x 28 cells of 0.1 x 0.1 degrees, over 10,9,12.8,11",
        "ir105 (K): Tb in degC",
        "1 gap(s), between 2030-08-04 13:00 UTC and 2030-08-04 15:00 UTC",
        "Can be forecast from: 9 times, 2030-08-04 05:00 UTC to 2030-08-04 13:00 UTC",
        "Can be scored against other from: 5 times, 2030-08-04 05:00 UTC to 2030-08-04 09:00 UTC",
        "Not known as infrared or rain: quality",
        "README",
        "more.nc.gz",
    ):
        assert said in result.stdout
    assert result.exit_code == 0


def test_it_goes_on_past_a_bad_file_and_says_why_nothing_can_be_scored(tmp_path):
    CLEAN[["ir105"]].assign_coords(time=CLEAN["time"] + np.timedelta64(15, "m")).to_netcdf(
        tmp_path / "images.nc"
    )
    CLEAN[["rain"]].to_netcdf(tmp_path / "rain.nc")
    (tmp_path / "empty.nc").touch()
    result = inspect(tmp_path)
    assert "the images are at :15 past the hour" in result.stdout and "It is empty" in result.stdout
    assert "Other commands cannot open" in str(result.exception)


def script(code, *arguments):
    command = [
        sys.executable,
        "-c",
        f"import sys\nfrom workbench.cli import app, main\n{code}",
        *map(str, arguments),
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["forecast", "verify"])
def test_a_mistyped_path_is_refused_before_anything_heavy_is_imported(command, tmp_path):
    code = "try: main()\nfinally: print('numpy' in sys.modules, 'torch' in sys.modules)"
    stdout, stderr = script(code, command, tmp_path / "typo", "-o", tmp_path / "out.nc").communicate()
    assert stdout == "False False\n" and "There is no file or folder" in stderr


STUCK = """
import hashlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.modules["workbench.cli.interrupt"].GRACE_SECONDS = 0.1
@app.command()
def stuck():
    print("begun", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # minutes inside one call
main()
"""


def test_ctrl_c_ends_a_command_that_is_stuck_in_a_library():
    with script(STUCK, "stuck") as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130 and process.stderr.read() == "Interrupted.\n"
        finally:
            process.kill()
