"""Uses a C++ compiler to check the package's ctypes declarations against the public headers."""

import ctypes
import re
import subprocess

import pytest
from program import REPOSITORY

from pageboost import _api, _errors

# abi<T> is T with const dropped, an enum as its integer, and an opaque handle as void.
PRELUDE = """
#include <pageboost/pageboost.h>
#include <type_traits>

template <class T, class = void> struct abi_of { using type = void; };
template <class T> using abi = typename abi_of<std::remove_cv_t<T>>::type;
template <class T> struct abi_of<T, std::enable_if_t<!std::is_enum_v<T> && !std::is_pointer_v<T>
                                                     && sizeof(T)>> { using type = T; };
template <class T> struct abi_of<T, std::enable_if_t<std::is_enum_v<T>>>
    { using type = std::underlying_type_t<T>; };
template <class T> struct abi_of<T *> { using type = abi<T> *; };
template <class R, class... A> struct abi_of<R(A...)> { using type = abi<R>(abi<A>...); };
template <class C, class Python> constexpr bool same = std::is_same_v<abi<C>, Python>;
"""

SIMPLE = {
    None: "void",
    ctypes.c_char: "char",
    ctypes.c_char_p: "char *",
    ctypes.c_void_p: "void *",
    ctypes.c_double: "double",
    ctypes.c_float: "float",
    ctypes.c_int: "int",
    ctypes.c_long: "long",
    ctypes.c_int8: "signed char",
    ctypes.c_uint8: "unsigned char",
    ctypes.c_uint: "unsigned",
    ctypes.c_ulong: "unsigned long",
}


def spell(kind):
    if kind in SIMPLE:
        return SIMPLE[kind]
    if issubclass(kind, ctypes.Structure):
        return "pgb" + re.sub("([A-Z])", r"_\1", kind.__name__).lower()
    if issubclass(kind, ctypes.Array):
        return f"{spell(kind._type_)}[{kind._length_}]"
    if hasattr(kind, "_restype_"):
        return f"std::add_pointer_t<{spell_function(kind._restype_, *kind._argtypes_)}>"
    return f"{spell(kind._type_)} *"


def spell_function(result, *arguments):
    return f"{spell(result)}({', '.join(map(spell, arguments))})"


def claims():
    for name, signature in _api.SIGNATURES.items():
        yield f"same<decltype({name}), {spell_function(*signature)}>"
    for struct in (_api.Error, _api.IdColumn, *_api.Sized.__subclasses__()):
        for field, kind in struct._fields_:
            yield f"same<decltype({spell(struct)}::{field}), {spell(kind)}>"
            yield f"offsetof({spell(struct)}, {field}) == {getattr(struct, field).offset}"
    yield f"sizeof(pgb_error) == {ctypes.sizeof(_api.Error)}"
    yield f"sizeof(pgb_id_column) == {ctypes.sizeof(_api.IdColumn)}"
    for job in ("FRONT_END_PYTHON", "JOB_PACK", "JOB_TRAIN", "JOB_PREDICT", "JOB_CV", "JOB_EVAL"):
        yield f"PGB_{job} == {getattr(_api, job)}"
    for name, number in _api.IMPORTANCES.items():
        yield f"PGB_IMPORTANCE_{name.upper()} == {number}"
    for field, _ in _api.Array._fields_:
        yield f"offsetof(pgb_array, {field}) == {getattr(_api.Array, field).offset}"
    yield f"sizeof(pgb_array) == {ctypes.sizeof(_api.Array)}"
    for number, name in enumerate(_api.ELEMENT_TYPES):
        yield f"PGB_{name.upper()} == {number}"
    statuses = {"Usage": "USAGE", "Data": "DATA", "File": "SYSTEM", "Budget": "MEMORY"}
    for number, error in _errors.BY_STATUS.items():
        kind = error.__name__.removesuffix("Error")
        yield f"PGB_ERROR_{statuses.get(kind, kind.upper())} == {number}"


def complaints(claims):
    source = PRELUDE + "".join(f'static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{REPOSITORY}/include", "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_declarations_agree_with_the_headers():
    assert complaints(claims()) == ""


@pytest.mark.parametrize("wrong", [(ctypes.c_int, ctypes.c_void_p), (ctypes.c_size_t,)])
def test_a_wrong_declaration_is_noticed(wrong):
    claim = f"same<decltype(pgb_model_features), {spell_function(*wrong)}>"
    assert "static assertion failed" in complaints([claim])
