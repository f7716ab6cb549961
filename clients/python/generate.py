"""Writes the package's models from docs/openapi.json. With --check, fails if the committed ones differ."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(sys.executable).parent
REPLIES = ["Started", "Stepped", "EpisodeView", "ScenarioList", "CauseList", "ToolList", "Prepared", "Problem"]
Schemas = dict[str, Any]


def reachable(schemas: Schemas, roots: list[str]) -> Schemas:
    names = list(roots)
    for name in names:
        used = re.findall(r'"#/components/schemas/(\w+)"', json.dumps(schemas[name]))
        names.extend(new for new in dict.fromkeys(used) if new not in names)
    return {name: schemas[name] for name in sorted(names)}


def actions(schemas: Schemas) -> Schemas:
    """A schema for each action, with the fields that any action may carry."""
    named = {}
    for action in schemas["Move"]["oneOf"]:
        tag = action["properties"]["action_type"]
        named[tag["const"].title().replace("_", "")] = action | {
            "properties": action["properties"]
            | schemas["Move"]["properties"]
            | {"action_type": tag | {"default": tag["const"]}},
            "required": [field for field in action["required"] if field != "action_type"],
            "additionalProperties": False,
        }
    return named


def with_plain_enums(schema: Any) -> Any:
    """An enum whose values have descriptions comes as a `oneOf`, which would become a class for each value."""
    choices = [choice.get("enum", [choice.get("const")]) for choice in schema.get("oneOf", [])]
    values = [value for choice in choices for value in choice]
    return {"type": "string", "enum": values} if values and all(values) else schema


def render(schemas: Schemas, model_type: str) -> str:
    components = {"schemas": {name: with_plain_enums(schema) for name, schema in schemas.items()}}
    # Rust's integer formats mean nothing to the generator, and the bounds say the same.
    document = re.sub(r'"format": "uint\d*", ', "", json.dumps({"openapi": "3.1.0", "components": components}))
    header = "# Generated from docs/openapi.json by `make generate`."
    flags = """--input-file-type openapi --target-python-version 3.11 --use-annotated --enum-field-as-literal all
        --collapse-root-models --use-schema-description --use-field-description --strict-nullable
        --no-use-closed-typed-dict --use-single-line-docstring --formatters ruff-check ruff-format"""
    generator = [str(PROGRAMS / "datamodel-codegen"), *flags.split(), "--output-model-type", model_type]
    return subprocess.check_output([*generator, "--custom-file-header", header], input=document, text=True, cwd=HERE)


def main() -> None:
    schemas = json.loads((HERE / "../../docs/openapi.json").read_text())["components"]["schemas"]
    each_action = actions(schemas)
    files = {
        "models.py": render(reachable(schemas, REPLIES), "pydantic_v2.BaseModel"),
        "actions.py": render(reachable(schemas | each_action, list(each_action)), "pydantic_v2.BaseModel"),
        "options.py": render(reachable(schemas, ["ResetOptions"]), "typing.TypedDict"),
    }
    for name, text in files.items():
        path = HERE / "src/breakfix" / name
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is out of date: run `make generate`")


if __name__ == "__main__":
    main()
