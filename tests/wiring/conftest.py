import os

import pytest


@pytest.fixture
def snapshot():
    """Every path under a folder, with its content or its link's target."""

    def take(folder):
        return {
            str(path.relative_to(folder)): os.readlink(path)
            if path.is_symlink()
            else path.is_file() and path.read_bytes()
            for path in folder.rglob("*")
        }

    return take


@pytest.fixture
def checks(box):
    """The findings of `init --check` or `doctor`, by name. The command must exit with `code`."""

    def run(*args, code=0, **options):
        (report,) = box.rows(*args, code=code, **options)
        assert report["ok"] == (code == 0)
        assert all(check["fix"] for check in report["checks"] if check["status"] == "fail")
        return {
            check["name"]: f"{check['status']}: {check['message']} {check['fix']}"
            for check in report["checks"]
        }

    return run
