import re
from pathlib import Path

import ensemblery
from ensemblery.jit.compilation import list_kernel_sources


def test_cache_key_covers_every_file_that_defines_a_kernel():
    source_paths = Path(ensemblery.__file__).parent.rglob("*.py")
    kernel_paths = {path for path in source_paths if re.search(r"^@jit_", path.read_text(), re.MULTILINE)}
    assert len(kernel_paths) > 10
    assert kernel_paths - set(list_kernel_sources()) == set()
