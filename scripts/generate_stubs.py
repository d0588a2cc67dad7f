"""Compile protos/ into gen/, or into the folder given as the argument."""

import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
GOOGLEAPIS = ROOT / "build/googleapis"
DESCRIPTORS = ROOT / "build/descriptors.binpb"
_NAMED_PARTS = {"message_type", "nested_type", "field", "enum_type", "value", "service", "method"}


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
            f"--descriptor_set_out={DESCRIPTORS}",
            "--include_source_info",
            *sorted(map(str, (ROOT / "protos").rglob("*.proto"))),
        ]
    )
    if status == 0:
        # Python's descriptors lack comments, and the gateway's OpenAPI document shows them.
        for file in FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
            comments = json.dumps(dict(_comments(file)), indent=0)
            (output / file.name).with_suffix(".comments.json").write_text(comments + "\n")
    return status


def _comments(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    for location in file.source_code_info.location:
        if location.leading_comments and len(location.path) % 2 == 0:
            part: Any = file
            name = file.package
            for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                if (kind := part.DESCRIPTOR.fields_by_number[number].name) not in _NAMED_PARTS:
                    break
                part = getattr(part, kind)[index]
                name += f".{part.name}"
            else:
                yield name, " ".join(location.leading_comments.split())


if __name__ == "__main__":
    sys.exit(main())
