"""Builds protobuf message classes from a table of fields, so that no generated code is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


class Field(NamedTuple):
    number: int
    name: str
    type: str  # one of protobuf's own, a message or an enum
    repeats: bool = False


def message_class(
    name: str, messages: Mapping[str, Sequence[Field]], enums: Mapping[str, Sequence[str]], syntax: str
) -> Any:
    """Returns the class of one of the messages. An enum's values count from 0."""
    field_class = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=name, syntax=syntax)
    for enum_name, values in enums.items():
        file.enum_type.add(name=enum_name, value=[{"name": v, "number": number} for number, v in enumerate(values)])
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, field_name, type, repeats in fields:
            field = message.field.add(name=field_name, number=number)
            field.label = field_class.LABEL_REPEATED if repeats else field_class.LABEL_OPTIONAL
            if type in messages or type in enums:
                field.type = field_class.TYPE_ENUM if type in enums else field_class.TYPE_MESSAGE
                field.type_name = f".{type}"
            else:
                field.type = field_class.Type.Value(f"TYPE_{type.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
