"""Asks litert-converter, which has the real `tfl` dialect. It runs apart from jaxlib's MLIR.

converter.py verify|convert|print FILE...   prints a line for each file that fails
"""

import sys
from pathlib import Path

from litert_converter.mlir import ir
from litert_converter.mlir._mlir_libs import converter_api_ext, model_utils_ext

if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    context = ir.Context()
    converter_api_ext.prepare_mlir_context(context)
    for path in map(Path, paths):
        try:
            if command == "print":
                module = model_utils_ext.flatbuffer_to_mlir(path.read_bytes(), context)
                Path(f"{path}.mlir").write_text(module.operation.get_asm(enable_debug_info=True))
                continue
            module = ir.Module.parse(path.read_text(), context)
            if command == "convert":
                converter_api_ext.export_flatbuffer_to_file(module.operation, f"{path}.tflite")
        except ir.MLIRError as error:
            print(path.name, " ".join(str(error).split())[:400])
