"""Serialise typed values as msgpack, for sockets and the database."""

from typing import Any, get_origin

import msgpack
import msgspec
import numpy as np
import shapely


def encode_msgpack(value: object) -> bytes:
    builtin_value = msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=_encode_custom_type)
    return bytes(msgpack.packb(builtin_value))


def decode_msgpack[T](data: bytes, target_type: type[T]) -> T:
    return msgspec.convert(msgpack.unpackb(data), target_type, builtin_types=(bytes,), dec_hook=_decode_custom_type)


def _encode_custom_type(value: object) -> object:
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, value.tobytes()]
    if isinstance(value, shapely.Geometry):
        return value.wkb
    raise NotImplementedError(type(value))


def _decode_custom_type(target_type: type, value: Any) -> object:
    if (get_origin(target_type) or target_type) is np.ndarray:
        dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape)
    return shapely.from_wkb(value)
