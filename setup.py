"""Builds the Cython modules.

OUTRIDER_ANNOTATE=1 also writes Cython's HTML report under build/, and OUTRIDER_DEBUG=1 keeps debug information.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("core/outrider_core/native")

# Fused multiply-add rounds differently from one CPU to the next, and a verdict must not.
FLAGS = ["-O3", "-ffp-contract=off"]
# Python's own flags ask for debug information, which slows the build and swells the modules.
if not os.environ.get("OUTRIDER_DEBUG"):
    FLAGS.append("-g0")

JOBS = min(os.cpu_count() or 1, 8)


def extensions() -> list[Extension]:
    return cythonize(
        [
            Extension(
                ".".join(source.with_suffix("").parts[1:]),
                [str(source)],
                include_dirs=[str(NATIVE)],
                depends=[str(header) for header in sorted(NATIVE.glob("*.h"))],
                extra_compile_args=FLAGS,
            )
            for source in sorted(NATIVE.parent.rglob("*.pyx"))
        ],
        build_dir="build/cython",
        include_path=["core"],
        nthreads=JOBS,
        annotate=bool(os.environ.get("OUTRIDER_ANNOTATE")),
        compiler_directives={"language_level": 3, "autotestdict": False, "auto_pickle": False},
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=extensions(),
        options={"build_ext": {"parallel": JOBS}},
        exclude_package_data={"": ["*.pyx", "*.pxd", "*.c", "*.h"]},
    )
