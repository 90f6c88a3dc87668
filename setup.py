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
        annotate=bool(os.environ.get("OUTRIDER_ANNOTATE")),
        compiler_directives={"language_level": 3, "autotestdict": False, "auto_pickle": False},
    )
)
