"""This module puts into words where a run took place."""

from collections.abc import Mapping
from typing import Any

from runner.results.types import RunHeader
from runner.text import one_line

_CPU_NOTE = "No accelerator is under test: these cases test PyTorch's own CPU kernels, and any that you import."


def settings(header: RunHeader) -> dict[str, str]:
    """Returns the environment as text, with each switch under its own name."""
    flat = flattened(header.get("environment") or {})
    return {one_line(name): one_line(value) for name, value in flat.items() if value is not None}


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        inner = flattened(value) if isinstance(value, dict) else None
        flat |= {name: value} if inner is None else {f"{name}.{key}": item for key, item in inner.items()}
    return flat


def device_line(header: RunHeader) -> str:
    known = settings(header)
    parts = [f"device: {known.get('device', 'unknown')}" + (f" ({known['soc']})" if known.get("soc") else "")]
    parts += [
        f"{name} {known[key]}" for name in ("torch", "torch_npu", "cann", "cuda") if known.get(key := f"{name}_version")
    ]
    if "chip" in known:
        parts.append(f"chip {known['chip']}")
    if "seed" in known:
        parts.append(f"seed {known['seed']}")
    if shard := header.get("shard"):
        parts.append(f"shard {shard[0]}/{shard[1]}")
    return ", ".join(parts)


def caveat(header: RunHeader) -> str:
    return _CPU_NOTE if str((header.get("environment") or {}).get("device")).startswith("cpu") else ""
