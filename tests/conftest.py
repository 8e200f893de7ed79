import os

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded(request):
    """Tiny models run faster on one thread."""
    real = request.node.get_closest_marker("real") or request.node.get_closest_marker("large")
    torch.set_num_threads(int(os.getenv("OMP_NUM_THREADS", "2")) if real else 1)
    torch.manual_seed(0)
