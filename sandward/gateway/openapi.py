"""The OpenAPI document, made from the same descriptors as the routes."""

import functools
import importlib.metadata
import importlib.resources
import json
from pathlib import PurePath
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor

from sandward.gateway.routes import AGENT, Route, public_services, routes

HEALTH_PATH, OPENAPI_PATH = "/api/v1/health", "/api/v1/openapi.json"
_Schema = dict[str, Any]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_WELL_KNOWN: dict[str, _Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Duration": {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?s$"},
    "google.protobuf.FieldMask": {"type": "string"},
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.Empty": {"type": "object"},
    "google.protobuf.Value": {},
}
_SCALARS: dict[int, _Schema] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer", "minimum": 0},
    FieldDescriptor.CPPTYPE_INT64: {"type": "string", "format": "int64"},
    FieldDescriptor.CPPTYPE_UINT64: {"type": "string", "format": "uint64"},
}
_ERROR = {
    "type": "object",
    "properties": {
        "error": {
            "type": "object",
            "properties": {
                "code": {"type": "integer"},
                "status": {"type": "string"},
                "message": {"type": "string"},
                "details": {"type": "array", "items": {"type": "object"}},
            },
        }
    },
}


@functools.cache
def openapi_document() -> _Schema:
    schemas: dict[str, _Schema] = {"Error": _ERROR}
    health = {"200": {"description": "The master and escalation both answer."}, "default": _error()}
    paths: dict[str, _Schema] = {
        HEALTH_PATH: {"get": {"operationId": "Health", "security": [], "responses": health}}
    }
    for route in sorted(routes(), key=lambda route: route.template):
        paths.setdefault(route.template, {})[route.verb.lower()] = _operation(route, schemas)
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sandward", "version": importlib.metadata.version("sandward")},
        "tags": [{"name": each.name, **_described(each.file, each)} for each in public_services()],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"apiKey": bearer, "leaseToken": bearer}},
    }


def _operation(route: Route, schemas: dict[str, _Schema]) -> _Schema:
    method, service = route.method, route.method.containing_service
    in_path = route.pattern.groupindex
    parameters = [
        {
            "name": field.name,
            "in": "path" if field.name in in_path else "query",
            "required": field.name in in_path,
            "schema": _field(field, schemas),
        }
        for field in method.input_type.fields
        if field.name in in_path or (route.body != "*" and field.name not in (route.body, "finish"))
    ]
    if method.server_streaming and "cursor" in method.input_type.fields_by_name:
        parameters.append({"name": "Last-Event-ID", "in": "header", "schema": {"type": "string"}})
    media_type = "text/event-stream" if method.server_streaming else "application/json"
    content = (
        _BYTES if route.response_body else {media_type: {"schema": _message(method.output_type, schemas)}}
    )
    operation = {
        "operationId": method.name,
        "tags": [service.name],
        **_described(service.file, method),
        "security": [{"leaseToken" if service.file.package == AGENT else "apiKey": []}],
        "parameters": parameters,
        "responses": {
            "200": {"description": method.output_type.name, "content": content},
            "default": _error(),
        },
    }
    if method.client_streaming:
        operation["requestBody"] = {"content": _BYTES}
    elif route.body:
        fields = method.input_type.fields_by_name
        body = (
            _message(method.input_type, schemas) if route.body == "*" else _field(fields[route.body], schemas)
        )
        operation["requestBody"] = {"content": {"application/json": {"schema": body}}}
    return operation


def _error() -> _Schema:
    schema = {"$ref": "#/components/schemas/Error"}
    return {"description": "An error.", "content": {"application/json": {"schema": schema}}}


def _message(message: Descriptor, schemas: dict[str, _Schema]) -> _Schema:
    name = message.full_name
    if name in _WELL_KNOWN:
        return _WELL_KNOWN[name]
    if name not in schemas:
        schemas[name] = {"type": "object", **_described(message.file, message)}
        schemas[name]["properties"] = {each.json_name: _field(each, schemas) for each in message.fields}
    return {"$ref": f"#/components/schemas/{name}"}


def _field(field: FieldDescriptor, schemas: dict[str, _Schema]) -> _Schema:
    described = _described(field.containing_type.file, field)  # type: ignore[union-attr]
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = _field(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": values, **described}
    if field.message_type:
        schema = _message(field.message_type, schemas)
    elif field.enum_type:
        schema = {"type": "string", "enum": [each.name for each in field.enum_type.values]}
    elif field.type == field.TYPE_BYTES:
        schema = {"type": "string", "contentEncoding": "base64"}
    else:
        schema = _SCALARS[field.cpp_type]
    return ({"type": "array", "items": schema} if field.is_repeated else schema) | described


def _described(file: FileDescriptor, part: Any) -> _Schema:
    comment = _comments(file).get(part.full_name)
    return {"description": comment} if comment else {}


@functools.cache
def _comments(file: FileDescriptor) -> dict[str, str]:
    name = PurePath(file.name).with_suffix(".comments.json").name
    comments: dict[str, str] = json.loads((importlib.resources.files(file.package) / name).read_text())
    return comments
