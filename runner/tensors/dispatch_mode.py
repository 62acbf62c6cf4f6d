"""The base of everything that watches aten calls."""

from torch.utils._python_dispatch import TorchDispatchMode


class DispatchMode(TorchDispatchMode):
    """Does without torch's wrapper, which imports dynamo: that is slow, and a model may be in the middle of it."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False
