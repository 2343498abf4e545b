"""The program of a worker process, which trains the models that `WorkerPool` sends it."""

import _thread
import contextlib
import os
import pickle
import queue
import signal
import threading
from typing import BinaryIO

import cloudpickle

from toyformer.support.program import pause_gc


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """Train each requested model, and reply with its progress and then its W&B session or error."""
    pending: queue.Queue[bytes | None] = queue.Queue()
    is_training = threading.Event()

    def listen() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                request = pickle.load(requests)
                is_training.set()
                pending.put(request)
        pending.put(None)
        if is_training.is_set():
            _thread.interrupt_main()  # As with Ctrl-C, the step ends and the model is saved.

    def reply(message: object) -> None:
        with contextlib.suppress(OSError):  # The parent process may be gone.
            replies.write(cloudpickle.dumps(message))

    threading.Thread(target=listen, daemon=True).start()
    for request in iter(pending.get, None):
        try:
            outcome = pickle.loads(request).train_as_member(lambda *progress: reply(progress))
        except Exception as error:
            outcome = error
        is_training.clear()
        reply(outcome)


if __name__ == "__main__":
    # Use copies of the two pipes, so that a user's `print` or `input` cannot interfere with them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    # Programs started from here inherit descriptor 0. On Windows, a pipe being read stalls them.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with pause_gc():
        import toyformer.training.model_run  # noqa: F401
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        replies.write(b".")
        serve(requests, replies)
