"""Runs our TensorRT code against real bindings whose libraries are dummies, and prints the calls.

Objects that need a library are replaced by proxies. A proxy has only the real class's attributes,
checks each call against the real signatures, and returns a proxy of the real result type.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import tensorrt_bindings as real

CALLS = []
NOTES = '{"Layers": [{"Outputs": [{"Format/Datatype": "%s"}]}]}'
RESULTS = {"bool": True, "None": None, "str": NOTES % sys.argv[2]}


def accepts(parameter, value):
    kind = parameter.split(":", 1)[1].split("=")[0]
    if isinstance(value, bytes):
        return "buffer" in kind.lower()
    if isinstance(value, Proxy | Memory):
        return value.real_class.__name__ in kind or (
            isinstance(value, Memory) and "buffer" in kind.lower()
        )
    return any(cls.__name__.lower() in kind.lower() for cls in type(value).__mro__[:-1])


def call(cls, name, arguments):
    function = getattr(cls, name)
    for parameters, result in re.findall(
        rf"{name}\(self: [\w.]+,? ?(.*)\) -> (\S+)", function.__doc__
    ):
        parameters = re.split(r", (?=\w+:)", parameters) if parameters else []
        required = [p for p in parameters if " = " not in p]
        if len(required) <= len(arguments) <= len(parameters) and all(
            map(accepts, parameters, arguments)
        ):
            CALLS.append(
                " ".join(
                    [
                        name,
                        *(
                            str(a)
                            for a in arguments
                            if isinstance(a, int) or hasattr(a, "__members__")
                        ),
                    ]
                )
            )
            kind = re.split(r"[.:]", result)[-1]
            if kind in RESULTS:
                return RESULTS[kind]
            return (
                Memory()
                if kind == "IHostMemory"
                else Proxy(
                    getattr(real, kind.replace("IRuntime", "Runtime"), None)
                    or getattr(real, kind[1:])
                )
            )
    raise TypeError(f"{cls.__name__}.{name} does not take {arguments}: {function.__doc__}")


class Memory(bytearray):
    real_class = real.IHostMemory


class Proxy:
    def __init__(self, cls):
        vars(self)["real_class"] = cls

    def __getattr__(self, name):
        assert inspect.isroutine(getattr(self.real_class, name))
        return lambda *arguments: call(self.real_class, name, arguments)

    def __setattr__(self, name, value):
        assert getattr(self.real_class, name).fset is not None


class Module:
    __name__ = "tensorrt"

    def __getattr__(self, name):
        cls = getattr(real, name)
        if name not in ("Builder", "OnnxParser", "Runtime"):
            return cls
        return lambda *arguments: call(cls, "__init__", arguments) or Proxy(cls)


if __name__ == "__main__":
    from chili_edge.detection.tensorrt import PlanRunner
    from chili_edge.toolchain.tensorrt_build import build_plan

    sys.modules["tensorrt"] = Module()
    build_plan(Module(), Path(sys.argv[1]).read_bytes(), "int8", 87)
    PlanRunner(b"plan", 256, 512)(7)
    print(json.dumps(CALLS))
