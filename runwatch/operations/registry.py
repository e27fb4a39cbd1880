"""An operation is a function from a `Context` and a typed request to a JSON value.

`@operation` gives it a route under /api/v1/. A command calls it through `cli/backend.py`, which
uses that route while a server holds the database, and otherwise calls the function directly.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from runwatch import operations
from runwatch.alerts.triage import NoSuchAlertError, TriageError
from runwatch.handover.storage import HandoverError, NoSuchHandoverError
from runwatch.operations.context import Context
from runwatch.stops.decisions import DecisionError, NotFoundError
from runwatch.store.database import StoreError
from runwatch.store.readonly import QueryError

Function = Callable[[Context, Any], Any]

_BAD_REQUEST = (TriageError, HandoverError, DecisionError, QueryError)
_NOT_FOUND = (NoSuchAlertError, NoSuchHandoverError, NotFoundError)


class OperationError(Exception):
    """With the HTTP status that stands for it, whether or not a server was involved."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NoFields(msgspec.Struct):
    pass


class ById(msgspec.Struct):
    id: int


@dataclass(frozen=True)
class Operation:
    method: Literal["GET", "POST"]
    path: str  # {id} stands for the request's field of that name
    function: Function
    request_type: type[msgspec.Struct]
    is_job: bool  # it may outlast a request, so a server runs it in the background

    def parse(self, fields: Mapping[str, Any]) -> Any:
        try:
            # The fields of a GET come from a URL, where every value is text.
            return msgspec.convert(fields, self.request_type, strict=self.method == "POST")
        except msgspec.ValidationError as error:
            raise OperationError(400, str(error)) from None

    def run(self, context: Context, request: Any) -> Any:
        try:
            return self.function(context, request)
        except _NOT_FOUND as error:
            raise OperationError(404, str(error)) from None
        except _BAD_REQUEST as error:
            raise OperationError(400, str(error)) from None
        except StoreError as error:
            raise OperationError(409, str(error)) from None


def operation(
    method: Literal["GET", "POST"], path: str, *, is_job: bool = False
) -> Callable[[Function], Operation]:
    """The annotation of the function's second parameter is the request's type."""

    def define(function: Function) -> Operation:
        _, request = inspect.signature(function).parameters.values()
        return Operation(method, path, function, request.annotation, is_job)

    return define


def all_operations() -> list[Operation]:
    """Those of every module in this package."""
    found = pkgutil.iter_modules(operations.__path__, f"{operations.__name__}.")
    values = (v for module in found for v in vars(importlib.import_module(module.name)).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Operation)))
