"""The program that trains the models which `workers.WorkerPool` sends it."""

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
    """Answer each model with its progress, and then its tracker or its error."""
    waiting: queue.Queue[bytes | None] = queue.Queue()
    training = threading.Event()

    def listen() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                request = pickle.load(requests)
                training.set()
                waiting.put(request)
        waiting.put(None)
        if training.is_set():
            _thread.interrupt_main()  # as Ctrl-C would: the step ends, and the model is saved

    def reply(message: object) -> None:
        with contextlib.suppress(OSError):  # nobody may be left to hear it
            replies.write(cloudpickle.dumps(message))

    threading.Thread(target=listen, daemon=True).start()
    for request in iter(waiting.get, None):
        try:
            outcome = pickle.loads(request).train_as_member(lambda *progress: reply(progress))
        except Exception as error:
            outcome = error
        training.clear()
        reply(outcome)


if __name__ == "__main__":
    # Copies of the two pipes, so that a user's `print` or `input` cannot get into them.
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
