"""Checks replies that a test was given against the OpenAPI file.

Usage: URL. Standard input is a JSON list of [method, path template, reply].
"""

import json
import sys
from urllib.request import urlopen

from jsonschema import Draft202012Validator

with urlopen(f"{sys.argv[1]}/openapi.json") as reply:
    openapi = json.load(reply)


def check(schema: dict[str, object], value: object) -> None:
    Draft202012Validator({**schema, "components": openapi["components"]}).validate(value)


for method, path, value in json.load(sys.stdin):
    check(openapi["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"], value)
for name, schema in openapi["components"]["schemas"].items():
    for example in schema.get("examples", []):
        check({"$ref": f"#/components/schemas/{name}"}, example)
