"""Where a run took place, in words."""

from runner.report.figures import Fields
from runner.report.text import one_line

_CPU_NOTE = "No accelerator is under test: these cases test PyTorch's own CPU kernels, and any that you import."


def settings(header: Fields) -> dict[str, str]:
    """The environment, flat, with each switch under its own name."""
    flat: dict[str, str] = {}
    for name, value in (header.get("environment") or {}).items():
        inner = {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        flat |= {one_line(key): one_line(item) for key, item in inner.items() if item is not None}
    return flat


def device_line(header: Fields) -> str:
    known = settings(header)
    parts = [f"device: {known.get('device', 'unknown')}" + (f" ({known['soc']})" if known.get("soc") else "")]
    parts += [
        f"{name} {known[key]}" for name in ("torch", "torch_npu", "cann", "cuda") if known.get(key := f"{name}_version")
    ]
    parts += [f"seed {known['seed']}"] if "seed" in known else []
    parts += ["shard {}/{}".format(*header["shard"])] if header.get("shard") else []
    return ", ".join(parts)


def caveat(header: Fields) -> str:
    return _CPU_NOTE if str((header.get("environment") or {}).get("device")).startswith("cpu") else ""
