"""Edits the text of kernels before Triton compiles them for a card. Import this before any kernel."""

import os

os.environ["TRITON_F32_DEFAULT"] = "ieee"  # no case asks for TF32

from triton.runtime import autotuner, jit

current_edit = ["", ""]
kernels = []


def keep_source(kernel, text):
    kernel.written = text
    kernels.append(kernel)


def edit_kernels(old="", new=""):
    """From now on, replace this text in every kernel that runs. With no arguments, kernels run as they are written."""
    if current_edit != [old, new]:
        current_edit[:] = old, new
        for kernel in kernels:
            kernel.hash = None
            getattr(kernel, "device_caches", {}).clear()


jit.JITCallable._src = property(lambda kernel: kernel.written.replace(*current_edit), keep_source)
every_config = autotuner.Autotuner.prune_configs
autotuner.Autotuner.prune_configs = lambda self, arguments: every_config(self, arguments)[:1]
autotuner.Autotuner._bench = lambda *args, **kwargs: [0.0] * 3
autotuner.Autotuner.check_disk_cache = lambda self, key, configs, benchmark: benchmark()
