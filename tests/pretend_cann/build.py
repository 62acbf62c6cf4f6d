"""Builds libraries that stand where CANN's would, so that the real torch_npu wheel runs with no card.

    eval "$(python tests/pretend_cann/build.py .venv/torch-npu /tmp/cann)"

The wheel's allocator, options, notices and argument checks are then its own. No kernel does arithmetic.
PRETEND_SOC, PRETEND_CARDS and PRETEND_CANN set the chip, the count of cards and CANN's version.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
LINKED_BUT_EMPTY = ("hccl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel")
RUNTIME_NAME, ATB_NAME = re.compile("acl|Msprof|Hccl|rt[A-Z]"), re.compile("_ZN3atb")
LOOKED_UP_BY_NAME = """
    aclrtCtxSetSysParamOpt aclrtDestroyStreamForce aclrtGetLastError aclrtPeekAtLastError aclrtSetDeviceSatMode
    aclrtSetOpExecuteTimeOut aclrtSetOpWaitTimeout aclrtSetStreamFailureMode aclrtSetStreamOverflowSwitch
    aclrtSynchronizeDevice aclrtSynchronizeDeviceWithTimeout aclrtSynchronizeStreamWithTimeout
"""
# The first two are missing as from an old CANN: logit then takes a CPU path of its own. The others must give answers.
ABSENT_KERNELS = re.compile("aclnnLogit$|aclnnGeluQuant$|CalculateSize|Reselect")
HEADER = """
int aclnnInplaceCopyGetWorkspaceSize(aclTensor *selfRef, aclTensor *src, uint64_t *size, aclOpExecutor **executor);
int aclnnAbsGetWorkspaceSize(aclTensor *self, aclTensor *out, uint64_t *size, aclOpExecutor **executor);
"""


def build(wheel, folder):
    """Builds into the folder, for the wheel that is unpacked in another. Gives the variables that put both to use."""
    wheel, folder = Path(wheel).resolve(), Path(folder).resolve()
    for name in ("lib64", "include/aclnnop", "opp/vendors", "runtime", "compiler"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    libraries, package = folder / "lib64", wheel / "torch_npu"

    imported = _imported_by(package)
    runtime = [*filter(RUNTIME_NAME.match, imported), *LOOKED_UP_BY_NAME.split()]
    _compile(libraries / "libascendcl.so", _succeeding(runtime), HERE / "runtime.c")
    _compile(libraries / "libopapi.so", _succeeding(_kernels_named_in(package)), HERE / "kernels.c")
    _compile(libraries / "libatb.so", _succeeding(filter(ATB_NAME.match, imported)))  # enough to register its schemas
    for name in LINKED_BUT_EMPTY:
        _compile(libraries / f"lib{name}.so", "", "-Wl,--no-as-needed", f"-L{libraries}", "-lascendcl")
    (folder / "include/aclnnop/aclnn_some.h").write_text(HEADER)
    return {
        "ASCEND_HOME_PATH": str(folder),
        "ASCEND_OPP_PATH": str(folder / "opp"),
        "ACL_OP_INIT_MODE": "1",  # the operator compiler starts only when it is needed
        "LD_LIBRARY_PATH": str(libraries),
        "PYTHONPATH": str(wheel),
    }


def _imported_by(package):
    binaries = [*package.glob("lib/*.so"), *package.glob("_C*.so")]
    listed = subprocess.run(["nm", "--dynamic", "--undefined-only", *binaries], capture_output=True, check=True)
    return re.findall(r" U (\w+)", listed.stdout.decode())


def _kernels_named_in(package):
    found = re.findall(rb"aclnn[A-Z]\w*", (package / "lib/libtorch_npu.so").read_bytes())
    names = {name.decode().removesuffix("GetWorkspaceSize") for name in found}
    return [name + step for name in names if not ABSENT_KERNELS.search(name) for step in ("", "GetWorkspaceSize")]


def _succeeding(names):
    """C functions that only return 0. They are weak, so a written one of the same name takes their place."""
    aliases = [f'int {name}(void) __attribute__((weak, alias("succeed")));' for name in sorted(set(names))]
    return "\n".join(["static int succeed(void) { return 0; }", *aliases])


def _compile(library, source, *more):
    command = ["gcc", "-O1", "-shared", "-fPIC", "-Wno-attribute-alias", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run([*command, *more, "-x", "c", "-"], input=source.encode(), check=True)


if __name__ == "__main__":
    for variable, value in build(*sys.argv[1:]).items():
        rest = f"${{{variable}:+:${variable}}}" if variable in ("LD_LIBRARY_PATH", "PYTHONPATH") else ""
        print(f"export {variable}={shlex.quote(value)}{rest}")
