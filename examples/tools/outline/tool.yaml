name: outline
description: >-
  List the classes and functions of a Python file, with their signatures and line ranges. Use it to find
  the lines to read in a long file.
parameters:
  type: object
  properties:
    path: {type: string, description: "A Python file: absolute, or relative to /workspace."}
    private: {type: boolean, description: "Include names that begin with one underscore."}
  required: [path]
  additionalProperties: false
command: [python3, -I, ./outline.py]
timeout: 20s
risk: P3
