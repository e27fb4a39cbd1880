"""The list of operations in docs/api.md, from their docstrings and request types."""

import msgspec

from runwatch.operations.registry import all_operations


def operation_list() -> str:
    lines = []
    for operation in all_operations():
        fields = msgspec.structs.fields(operation.request_type)
        names = ", ".join(f"`{field.encode_name}`" for field in fields if field.name != "id")
        route = f"`{operation.method} /api/v1/{operation.path}`" + (f" ({names})" if names else "")
        purpose = operation.function.__doc__ or ""
        lines.append(f"- {route} {purpose[:1].lower()}{purpose[1:]}")
    return "\n".join(lines)
