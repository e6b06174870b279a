"""Compiled plugins: WIT types in and out, and files that are not what they should be."""

import pytest
import wasmtime

from holon_plugins import Failure, Sandbox
from tests.plugins.components import component, mirror
from tests.plugins.conftest import Bench


@pytest.mark.parametrize(
    ("kind", "fitting", "misfit"),
    [
        ("u8", [0, 255], 256),
        ("s32", [-(2**31), 2**31 - 1], 2**31),
        ("u64", [2**64 - 1], -1),
        ("u32", [1], True),
        ("f64", [1, 2.5], "1"),
        ("f32", [0.5], 1e39),
        ("char", ["🌱"], "ab"),
        ("string", ["", "grüß"], None),
        ("(tuple u8 string)", [[1, "a"]], [1]),
        ('(record (field "wet-bulb" f64) (field "name" string))', [{"wet_bulb": 1.5, "name": "a"}], {}),
        ('(enum "low" "high")', ["high"], "mid"),
        ('(flags "a" "b")', [["a", "b"], []], ["c"]),
        ("(option u8)", [None, 3], 300),
        ("(result u8 (error string))", [{"ok": 1}, {"err": "no"}], {"ok": 1, "err": "no"}),
        # By its Python class alone, True would go in as a count.
        ('(variant (case "count" u32) (case "on" bool))', [{"on": True}, {"count": 1}], 1),
    ],
)
async def test_wit_values_cross_unchanged_and_a_misfit_never_does(bench, kind, fitting, misfit):
    plugin = await bench.load(mirror(kind))
    assert await bench.call(plugin, "act", {"items": fitting}) == fitting
    with pytest.raises(Failure, match=r"items\[0\]") as raised:
        await bench.call(plugin, "act", {"items": [misfit]})
    assert raised.value.kind == "invalid"
    assert plugin.alive


FOREIGN = '(import "other:thing/api" (instance (export "go" (func))))'


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"", "not WebAssembly"),
        (lambda: b"(component)", "not WebAssembly"),
        (lambda: mirror("u8")[:-30], "not a valid WebAssembly component"),
        (lambda: b"\0asm" + bytes(11 << 20), "larger than"),
        (lambda: wasmtime.wat2wasm("(module)"), "not a component"),
        (lambda: wasmtime.wat2wasm("(component)"), "does not export `describe"),
        (lambda: component("", "", types=FOREIGN), "other:thing/api"),
        (lambda: component("", "", manifest="{"), "manifest cannot be read"),
        (lambda: component("", "", manifest={"functions": [{"name": "act"}]}), "effect"),
        (lambda: component("", "", manifest={"functions": [{"name": "gone"}]}), "no such function"),
        (lambda: component("", "", manifest={"handlers": [{"name": "act", "on": "timer"}]}), "must take"),
        (lambda: mirror("(option (option u8))"), "no JSON form"),
        (lambda: component("", "", pages=2000), "64 MiB"),
        (lambda: component("", "", core="(memory 1)"), "memory count"),
        (lambda: component("", "", core="(func $spin (loop (br 0))) (start $spin)"), "of CPU"),
    ],
)
async def test_a_bad_component_is_refused_in_words(bench, make, words):
    with pytest.raises(Failure, match=words):
        await bench.load(make(), cpu_s=0.5)


@pytest.mark.parametrize(
    ("body", "kind"), [("(loop (br 0))", "cpu"), ("(call 3)", "stack"), ("unreachable", "trap")]
)
async def test_a_trap_ends_only_that_instance(bench, body, kind):
    plugin = await bench.load(component("", body))
    with pytest.raises(Failure) as raised:
        await bench.call(plugin, "act", cpu_s=0.5)
    assert (raised.value.kind, plugin.alive) == (kind, False)


async def test_a_result_that_json_cannot_hold_is_the_plugins_fault(bench):
    plugin = await bench.load(component("(result f64)", "(result f64) (f64.const nan)"))
    with pytest.raises(Failure, match="finite"):
        await bench.call(plugin, "act")


async def test_a_huge_list_is_refused_before_it_is_converted(bench):
    body = "(result i32) (call $pair (i32.const 0) (i32.const 900000))"
    plugin = await bench.load(component("(result (list u8))", body))
    with pytest.raises(Failure, match="200,000 list items"):
        await bench.call(plugin, "act")


@pytest.mark.parametrize("item", ["string", "(list u8)"])
async def test_a_result_that_names_the_same_bytes_many_times_is_bounded(bench, item):
    # 2,000 items, each of them the same 300,000 zeros.
    body = """(result i32) (local $at i32) (local.set $at (i32.const 8000))
      (loop
        (i32.store (local.get $at) (i32.const 100000))
        (i32.store offset=4 (local.get $at) (i32.const 300000))
        (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 24000))))
      (call $pair (i32.const 8000) (i32.const %d))"""
    for count in (4, 2000):
        plugin = await bench.load(component(f"(result (list {item}))", body % count))
        with pytest.raises(Failure, match=r"result (is|has)") as raised:
            await bench.call(plugin, "act")
        assert raised.value.kind == "invalid"


async def test_it_is_compiled_once_and_again_only_if_the_copy_is_damaged(tmp_path, caplog):
    caplog.set_level("INFO")
    for damage in (False, False, True):
        for path in tmp_path.glob("*.cwasm") if damage else ():
            half = path.read_bytes()[:100]
            path.unlink()
            path.write_bytes(half)
        bench = Bench()
        bench.sandbox = Sandbox(tmp_path)
        assert await bench.call(await bench.load(mirror("u8")), "act", {"items": [7]}) == [7]
    assert caplog.text.count("Compiling sample.wasm") == 2
    assert tmp_path.stat().st_mode & 0o077 == 0


async def test_an_unusable_cache_is_named(tmp_path):
    (tmp_path / "file").touch()
    bench = Bench()
    bench.sandbox = Sandbox(tmp_path / "file" / "cache")
    with pytest.raises(Failure, match=r"cannot be kept in .*file/cache"):
        await bench.load(mirror("u8"))
