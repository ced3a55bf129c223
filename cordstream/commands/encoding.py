"""Commands and their replies as msgpack, for the local channel and the control topic alike."""

from typing import Any

import msgspec
from msgspec import msgpack

from cordstream.commands.definitions import COMMANDS, Command
from cordstream.schema.errors import CordstreamError, RequestError, shorten

_BY_TAG = {command.__name__: command for command in COMMANDS}


class _Tagged(msgspec.Struct):
    type: str


class _Reply(msgspec.Struct, array_like=True):
    status: int
    body: msgspec.Raw  # the answer, or else what went wrong


def encode_command(command: Command) -> bytes:
    return msgpack.encode(command)


def decode_command(data: bytes) -> Command:
    try:
        tag = msgpack.decode(data, type=_Tagged).type
        if tag not in _BY_TAG:
            raise RequestError(
                501, f"the command {shorten(tag)} is newer than this node; upgrade it"
            )
        return msgpack.decode(data, type=_BY_TAG[tag])
    except msgspec.DecodeError as error:
        raise RequestError(400, f"bad command: {error}") from None


def encode_answer(answer: object) -> bytes:
    return msgpack.encode([200, answer])


def encode_error(error: CordstreamError) -> bytes:
    return msgpack.encode([error.status, str(error)])


def decode_reply(data: bytes, command: Command) -> Any:
    """The command's answer. If it failed, its error is raised here with the same status."""
    reply = msgpack.decode(data, type=_Reply)
    if reply.status != 200:
        raise RequestError(reply.status, msgpack.decode(reply.body, type=str))
    return msgpack.decode(reply.body, type=command.answer)
