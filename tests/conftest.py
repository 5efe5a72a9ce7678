import gc
import os
import tempfile
from pathlib import Path

# Tests share compiled code with each other, and leave the user's own cache alone.
os.environ.setdefault("GMMM_CACHE_DIR", str(Path(tempfile.gettempdir(), "gmmm-test-cache")))

# JAX's caches come to hold millions of objects, and each full collection would search them all.
gc.set_threshold(200_000, 50, 100)
