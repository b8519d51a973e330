"""Exports from JAX, and runs StableHLO text in XLA, which is its judge."""

import jax
import jax.extend
import jaxlib.mlir.ir
import numpy as np
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

stablehlo.register_stablehlo_passes()


def export(function, *examples, batch=None):
    """With `batch`, the first axis of that many last arguments is open."""
    specs = list(examples)
    (open_size,) = jax.export.symbolic_shape("b")
    for i in range(len(specs) - (batch or 0), len(specs)):
        specs[i] = jax.ShapeDtypeStruct((open_size, *specs[i].shape[1:]), specs[i].dtype)
    return jax.export.export(jax.jit(function, keep_unused=True))(*specs)


def text_of(function, *examples, **options):
    return export(function, *examples, **options).mlir_module().encode()


def generic(text):
    with make_ir_context():
        module = jaxlib.mlir.ir.Module.parse(text)
        return module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True).encode()


def compiled(text, shapes=None):
    """A function of arrays. `shapes` are for a module with open sizes."""
    version = stablehlo.get_current_version()
    # The `quant` dialect comes only with a portable artifact.
    artifact = stablehlo.serialize_portable_artifact_str(bytes(text).decode(), version)
    passes = "func.func(stablehlo-legalize-quant-to-math,chlo-legalize-to-stablehlo,canonicalize)"
    with make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        if shapes:
            types = [str(argument.type) for argument in module.body.operations[0].arguments]
            fixed = ",".join(
                "tensor<"
                + "".join(f"{size}x" for size in shape)
                + kind[7:].split("x", len(shape))[-1]
                for shape, kind in zip(shapes, types, strict=True)
            )
            refine = f"stablehlo-refine-arguments{{types='{fixed}'}},stablehlo-refine-shapes"
            passes = f"{refine},func.func(stablehlo-canonicalize-dynamism),{passes}"
        PassManager.parse(f"builtin.module({passes})").run(module.operation)
        lowered = str(module)
    backend = jax.extend.backend.get_backend()
    with jax.enable_x64():
        program = backend.compile_and_load(lowered, backend.devices()[:1])

    def call(*arrays):
        with jax.enable_x64():
            return [np.asarray(y) for y in program.execute([jax.device_put(x) for x in arrays])]

    return call


def in_xla(text, data):
    """Each output over all samples. `data` has an array of samples for each input, in order."""
    is_open = b"uses_shape_polymorphism = true" in bytes(text)[:4096]
    call = compiled(text, [array.shape[1:] for array in data.values()] if is_open else None)
    rows = [call(*sample) for sample in zip(*data.values(), strict=True)]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def in_jax(function, data):
    call = jax.jit(function)
    rows = [jax.tree.leaves(call(*sample)) for sample in zip(*data.values(), strict=True)]
    return [np.stack(column) for column in zip(*rows, strict=True)]
