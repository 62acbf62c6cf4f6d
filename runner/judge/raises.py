"""This module decides whether the error that an op raised is the one that `raises` waits for."""

import itertools
import re

from runner.errors import describe
from runner.results.types import Finding

# These errors say nothing of the op's own checks. They are known by what their types' names and their text hold.
_ACCIDENTS = {
    "the call is written wrongly": (
        r"unexpected keyword|missing \d+ required|takes (from )?\d+( to \d+)? positional argument|multiple values for"
        r"|invalid combination of arguments|takes no (keyword )?arguments"
        r"|takes (exactly|at most|at least) \w+ .*argument|positional-only arguments passed|missing required argument"
        r"|object is not callable|argument '\w+'( \(position \d+\))? must be|incompatible function arguments"
        r"|is missing value for argument|expected at most \d+ argument|Unknown keyword argument|specified twice"
        r"|specified both as positional and keyword|Expected a value of type|failed to match any schema"
    ),
    "memory ran out": (
        r"MemoryError|(?i:out of memory)|can't allocate memory|not enough memory|bad_alloc|ALLOC_FAILED"
        r"|Cannot allocate memory"
    ),
    "the compiler failed": r"BackendCompilerFailed|InductorError|InternalTorchDynamoError",
    "the op's code is broken or absent": (
        r"NameError|UnboundLocalError|ImportError|ModuleNotFoundError|SyntaxError|RecursionError|has no attribute"
        r"|Could not run '[^']+' with arguments from|IndentationError|TabError|No module named"
    ),
    "a shared library could not be loaded": (
        r"error while loading shared libraries|cannot open shared object file|symbol lookup error|undefined symbol"
        r"|version `[^']+' not found|invalid ELF header|wrong ELF class|file too short"
    ),
}
# A program's accidents are known by its exit code and its last words. A launcher or a script passes on what befell its
# child.
_PROGRAM_ACCIDENTS = {
    "the program could not be started": r"(?<=the exit code )12[5-7]\b",
    "the program crashed or was killed": (
        # `timeout` gives 124, a shell gives 128 + N, and Python gives -N.
        r"(?<=the exit code )(124|129|1[345]\d|245|250)\b"
        r"|Segmentation fault|Illegal instruction|Bus error|Floating point exception|core dumped|died with <Signals"
        r"|(?m:(^|(?<=\d )|(?<=\d: ))(Aborted|Killed)(?=  |$))|exited on signal|AddressSanitizer"
    ),
    "the program's script is broken": (
        r"command not found|bad interpreter|Exec format error|unbound variable|parameter not set|[Bb]ad substitution"
        r"|(?<=\d: )(\S+: not found|[Ss]yntax error|can't cd|cannot open)"
    ),
    "a file is missing or cannot be opened": r"No such file|Permission denied|No space left",
    "the program is called wrongly": r"unrecognized (argument|option)|invalid option|following arguments are required",
    "there is no device": r"acl(Init|rtSetDevice) failed|no CUDA-capable device|driver version is insufficient",
}
# An accelerator reports these when a kernel has gone wrong on it, as opposed to having been refused.
_DEVICE_FAULT = (
    r"(?i)ai ?(core|vector|cpu)\w* (exception|error|timeout|trap)|vector core exception|\b5070[1-5]\d\b|\bMTE\b"
    r"|synchronize\w* failed|(CUDA|HIP) error|Error \[(CUDA|HIP)\]|illegal (memory|address|instruction)"
    r"|misaligned address|device-side assert|launch failure|memory access fault|DEVICE_LOST"
)
# This is how torch and its back ends say that they have no kernel for a call, in the error's type or its text.
_MISSING = re.compile(
    r"(?i)not ?implemented|unimplemented|not (yet |currently )?supported|unsupported|does(n't| not) support|no lowering"
    r"|OperatorNotFound|Could not run '[^']+' with arguments from|no kernel|not in libopapi"
)


class ProgramError(Exception):
    """A program ended with an exit code other than 0."""


def judge_error(error: BaseException, pattern: str) -> Finding:
    """Holds an error against the pattern. An accident meets it only if the pattern spells out that very accident."""
    named = f"{type(error).__name__}: {error}"
    matches = re.search(pattern, str(error)) or re.search(pattern, named)
    is_program = isinstance(error, ProgramError)
    evidence = " ".join([*(kind.__name__ for kind in type(error).__mro__), named])
    for accident, signs in (_ACCIDENTS | _PROGRAM_ACCIDENTS if is_program else _ACCIDENTS).items():
        found = [sign[0] for sign in re.finditer(signs, evidence)]
        if found and not any(_spells_out(pattern, sign) for sign in found):
            if matches:
                return Finding("error", f"`{pattern}` matches only because {accident}: the op raised {describe(error)}")
            if is_program:
                return Finding("error", f"nothing was refused, because {accident}: {error}")
    if not matches:
        return Finding("fail", f"the op raised {describe(error)}, which does not match `{pattern}`")
    return Finding("pass")


def _spells_out(pattern: str, sign: str) -> bool:
    """Says whether the pattern holds the sign, or two of its words in a row."""
    return sign in pattern or any(" ".join(pair) in pattern for pair in itertools.pairwise(sign.split()))


def is_clean_refusal(error: BaseException) -> bool:
    """Says whether an op turned its arguments down, and did not fault the device, crash or meet a hole in its code."""
    signs = [_DEVICE_FAULT, _ACCIDENTS["the op's code is broken or absent"]]
    signs += [_PROGRAM_ACCIDENTS["the program crashed or was killed"]] * isinstance(error, ProgramError)
    return not any(re.search(sign, f"{type(error).__name__}: {error}") for sign in signs)


def is_missing(error: BaseException | None) -> bool:
    """Says whether the error means that the back end lacks the operator, at least for these arguments."""
    return isinstance(error, NotImplementedError) or (error is not None and bool(_MISSING.search(describe(error))))


def is_lack_of_memory(error: BaseException | None) -> bool:
    return error is not None and re.search(_ACCIDENTS["memory ran out"], describe(error)) is not None
