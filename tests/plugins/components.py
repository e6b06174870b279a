"""Small components, written as WAT so that they need no toolchain."""

import json

import wasmtime

_CORE = """
  (memory (export "memory") {pages})
  (global $used (mut i32) (i32.const 16384))
  (data (i32.const 64) "{manifest}")
  (func (export "allocate") (param i32 i32 i32 i32) (result i32)
    (global.get $used)
    (global.set $used
      (i32.and (i32.add (i32.add (global.get $used) (local.get 3)) (i32.const 7)) (i32.const -8))))
  (func $pair (export "pair") (param i32 i32) (result i32)
    (i32.store (i32.const 0) (local.get 0)) (i32.store (i32.const 4) (local.get 1)) (i32.const 0))
  (func (export "describe") (result i32) (call $pair (i32.const 64) (i32.const {length})))
"""
_OPTIONS = '(memory (core memory $core "memory")) (realloc (core func $core "allocate"))'


def component(signature, body=None, *, types="", core="", manifest=None, pages=16):
    """Exports `describe` and `act`. With no core function in `body`, `act` gives back its one list."""
    if not isinstance(manifest, str):
        manifest = json.dumps(manifest or {"functions": [{"name": "act", "effect": "read"}]})
    shared = _CORE.format(manifest=manifest.replace('"', '\\"'), length=len(manifest), pages=pages)
    own = "" if body is None else f'(func (export "act") {body})'
    return wasmtime.wat2wasm(f"""(component {types}
      (core module $module {shared} {core} {own})
      (core instance $core (instantiate $module))
      (func (export "describe") (result string) (canon lift (core func $core "describe") {_OPTIONS}))
      (func (export "act") {signature}
        (canon lift (core func $core "{"pair" if body is None else "act"}") {_OPTIONS})))""")


def mirror(kind):
    """`act(items: list<kind>) -> list<kind>`."""
    types = f'(type $inner {kind}) (export $item "item" (type $inner))'
    return component('(param "items" (list $item)) (result (list $item))', types=types)
