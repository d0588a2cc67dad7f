"""Compile protos/ into gen/, or into the folder given as the argument."""

import os
import shutil
import sys
import sysconfig
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
GOOGLEAPIS = ROOT / "build/googleapis"


def main() -> int:
    output = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "gen"
    shutil.rmtree(output / "sandward", ignore_errors=True)
    output.mkdir(parents=True, exist_ok=True)

    (GOOGLEAPIS / "google/api").mkdir(parents=True, exist_ok=True)
    for name in ("annotations.proto", "http.proto"):
        (GOOGLEAPIS / "google/api" / name).write_bytes((files("google.api") / name).read_bytes())

    # protoc finds mypy-protobuf's plugins on PATH.
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    includes = [ROOT / "protos", GOOGLEAPIS, files("grpc_tools") / "_proto"]
    status: int = protoc.main(
        [
            "protoc",
            *(f"-I{folder}" for folder in includes),
            f"--python_out={output}",
            f"--grpc_python_out={output}",
            f"--mypy_out=quiet:{output}",
            f"--mypy_grpc_out=quiet:{output}",
            *sorted(map(str, (ROOT / "protos").rglob("*.proto"))),
        ]
    )
    return status


if __name__ == "__main__":
    sys.exit(main())
