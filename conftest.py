"""Before anything is imported: keep the tests away from the user's account, caches and network."""

import atexit
import gc
import os
import shutil
import tempfile

scratch = tempfile.mkdtemp(prefix="toyformer-tests-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
for name in ("TOYFORMER_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "NETRC", "HF_HOME"):
    os.environ[name] = os.path.join(scratch, name.lower())  # noqa: PTH118
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process started compiles toyformer anew
os.environ |= {
    "WANDB_MODE": "disabled",  # a test that logs asks for offline, or for the stand-in server
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "OMP_NUM_THREADS": "1",  # tests run side by side
}


gc.disable()


def pytest_collection_finish():
    """The libraries have made millions of lasting objects, which the collector need never visit."""
    gc.freeze()
    gc.enable()
