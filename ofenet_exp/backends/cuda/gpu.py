"""All that the backend asks of CUDA itself."""

import contextlib
import gc
import os
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from ofenet_exp.basics.collector import collector_paused

Work = Callable[[], None]


def set_arithmetic(deterministic: bool, tf32: bool) -> None:
    """On CUDA, convolutions and scattered sums otherwise round differently each time."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    # The critics' last gradient would go to a Triton kernel, which needs a C compiler on the node.
    torch.backends.python_native.triton.enabled = False  # type: ignore[attr-defined]
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)  # the log names an operator without one
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _without_collection() -> contextlib.AbstractContextManager[None]:
    """An earlier graph that is collected during a capture breaks it."""
    gc.collect()
    return collector_paused()


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device, self._side = device, torch.cuda.Stream(device)
        # Graphs can share their scratch, since they never overlap and leave no result in it.
        self._pool = torch.cuda.graph_pool_handle()
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")

    def mailbox(self, size: int) -> Tensor:
        """The host's memory, which the GPU reads and writes without making the host wait."""
        return torch.zeros(size, pin_memory=True)

    def wait(self) -> None:
        torch.cuda.current_stream(self.device).synchronize()

    def capture(self, work: Work) -> Work:
        """How to replay `work`, which is called twice and takes effect once."""
        self._side.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.device(self.device), torch.cuda.stream(self._side):
            torch.cuda.set_sync_debug_mode("error")  # a wait does less harm here than in a capture
            try:
                work()
            finally:
                torch.cuda.set_sync_debug_mode("default")
                self._side.synchronize()
            graph = torch.cuda.CUDAGraph()
            try:
                with _without_collection(), torch.cuda.graph(graph, self._pool, self._side):
                    work()
            except RuntimeError:
                # The generator refuses to draw until some capture has ended well.
                with contextlib.suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph()):
                    torch.rand(1, device=self.device)
                raise
        return graph.replay


def gpu_of(device: torch.device) -> Gpu | None:
    return Gpu(device) if device.type == "cuda" else None
