"""Builds the Cython modules. OUTRIDER_ANNOTATE=1 also writes Cython's HTML report under build/."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("core/outrider_core/native")

# Fused multiply-add rounds differently from one CPU to the next, and a verdict must not.
FLAGS = ["-O3", "-ffp-contract=off"]

setup(
    ext_modules=cythonize(
        [
            Extension(
                f"outrider_core.native.{source.stem}",
                [str(source)],
                include_dirs=[str(NATIVE)],
                depends=[str(header) for header in sorted(NATIVE.glob("*.h"))],
                extra_compile_args=FLAGS,
            )
            for source in sorted(NATIVE.glob("*.pyx"))
        ],
        build_dir="build/cython",
        include_path=["core"],
        annotate=bool(os.environ.get("OUTRIDER_ANNOTATE")),
        compiler_directives={"language_level": 3, "autotestdict": False, "auto_pickle": False},
    )
)
