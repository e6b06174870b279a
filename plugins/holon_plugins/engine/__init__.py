"""The only package that imports wasmtime. Nothing imports it until a guest is to run."""
