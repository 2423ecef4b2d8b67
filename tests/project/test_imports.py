"""Optional libraries are imported only when they are needed."""

import subprocess
import sys

import pytest

from tests.support.processes import output, start


def test_import_loads_no_optional_library():
    script = (
        "import sys; print({'joblib', 'scipy.linalg', 'scipy.sparse', 'tqdm'} & set(sys.modules))"
    )
    assert output(start(script)) == "set()"


@pytest.mark.parametrize(
    ("library", "extra", "script"),
    [
        ("matplotlib", "plot", "fs.Spline(3).fit(x, x).plot()"),
        ("matplotlib", "plot", "fs.Spline().select(x, x, [3]).plot()"),
        ("sklearn", "sklearn", "import fastsmooth.sklearn"),
        ("seaborn", "seaborn", "import fastsmooth.seaborn"),
    ],
)
def test_a_missing_extra_is_named(library, extra, script):
    script = f"""
        import sys
        sys.modules["{library}"] = None
        try:
            {script}
        except ImportError as error:
            print(error)
    """
    assert f"fastsmooth[{extra}]" in output(start(script))


def test_importing_fastsmooth_imports_no_optional_library():
    libraries = "matplotlib", "narwhals", "pandas", "polars", "sklearn"
    script = "import sys, fastsmooth; sys.exit(bool({*sys.modules} & {*sys.argv}))"
    assert subprocess.run([sys.executable, "-c", script, *libraries], check=False).returncode == 0
