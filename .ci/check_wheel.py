"""Run with a wheel installed: every listed kernel must come from it, and none be compiled."""

from fitkit.compiling.building import SIGNATURES, kernel_in
from fitkit.compiling.precompiled import PRECOMPILED

assert PRECOMPILED.folder.is_dir(), "The build hook failed. `pip wheel -v .` shows why."
for line in SIGNATURES.read_text().splitlines():
    kernel, signature = kernel_in(line)
    kernel.compile(signature)
    assert not kernel.stats.cache_misses, line
