"""Builds the C code in c/: a pretend CANN, packages of custom operators, a library and a program."""

import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).with_name("c")
CUSTOM_HEADER = """__attribute__((visibility("default")))
aclnnStatus aclnnAddGetWorkspaceSize(
    const aclTensor *x,
    const aclTensor *y,
    const aclTensor *out,
    uint64_t *workspaceSize,
    aclOpExecutor **executor);
"""


def gcc(target, *words):
    target.parent.mkdir(parents=True, exist_ok=True)
    shared = ["-shared", "-fPIC"] if target.suffix == ".so" else []
    subprocess.run(["gcc", *shared, "-o", target, *words], check=True)
    return target


def build_all(folder):
    libraries, headers = folder / "cann/lib64", folder / "cann/include/aclnnop"
    runtime = gcc(libraries / "libascendcl.so", SOURCES / "runtime.c")
    gcc(libraries / "libopapi.so", SOURCES / "operators.c", runtime)
    headers.mkdir(parents=True)
    shutil.copy(SOURCES / "aclnn_operators.h", headers)
    gcc(folder / "custom.so", "-DCUSTOM", SOURCES / "operators.c", runtime)
    gcc(folder / "hollow.so", "-Wl,--no-as-needed", libraries / "libopapi.so")  # which only depends on the stock one
    gcc(folder / "libkernels.so", SOURCES / "kernels.c")
    gcc(folder / "add", SOURCES / "kernels.c")


def install_package(folder, library, header=CUSTOM_HEADER):
    """Lays out a custom package as its installer does, and gives the path of its library."""
    for part in ("lib", "include"):
        (folder / "op_api" / part).mkdir(parents=True)
    (folder / "op_api/include/aclnn_add.h").write_text(header)
    return Path(shutil.copy(library, folder / "op_api/lib/libcust_opapi.so"))
