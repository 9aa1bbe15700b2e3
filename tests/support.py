"""Made-up data and a loopback file server."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat
from scipy.special import softmax

ROOT = Path(__file__).parent.parent

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make_data(rows=150, features=6, labels=4, seed=0):
    """Labels that depend on the features, with a little noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    logits = X @ rng.normal(size=(features, labels)) / np.sqrt(features) + 0.1 * rng.normal(size=(rows, labels))
    return X, softmax(logits, axis=1)


def write_mat(path, X, D):
    savemat(path, {"features": X, "labels": D})
    return path


@contextmanager
def serving(folder):
    """Yields the address of `folder` on loopback, and the list of paths requested."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
