"""Writes the bundle into the image that is being built."""

import compileall
from pathlib import Path
from py_compile import PycInvalidationMode

from master_service.adapter.runtime import bundle
from master_service.adapter.runtime.kept_copies import files_of, write_files
from master_service.domain.paths import BUNDLE


def main() -> None:
    write_files(Path(BUNDLE), files_of(bundle.parts()), linked=set())
    bundle.finish(Path(BUNDLE))
    # The root is read-only, so what is not compiled now would be compiled at every start.
    compileall.compile_dir(BUNDLE, quiet=2, force=True, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)


if __name__ == "__main__":
    main()
