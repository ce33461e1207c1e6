"""Describe the documented API. Run as a script with release 4e67f5b on PYTHONPATH, it prints golden/api.json."""

import dataclasses
import inspect
import json
import pkgutil

MODULE_NAMES = {
    "render": "open_shot render render_steps write_mattes Started FrameDone Notice Event",
    "render.attention": "TileAttention FrameAttention",
    "errors": "UnwireError InputError MachineError",
    "metrics": "evaluate Evaluation Evaluation.steps MatteEvaluation",
    "runtime.detector": "Detector Detector.detect",
    "training.export": "load",
    "plates.plate": "Plate",
    "roto.importing": "import_roto import_roto_text Roto Choice",
    "roto.exporting": "export_roto",
    "roto.raster": "draw digest",
    "roto.tracking.job": "Tracking Tracking.__iter__ Tracking.applied Tracking.report",
    "roto.tracking.request": "Request",
    "client": "Engine",
    "worker.services": "SERVICES",
}


def list_names():
    """Return the documented names, including the public methods and properties of the `unwire.shot` classes."""
    names = [f"unwire.{module}:{name}" for module, text in MODULE_NAMES.items() for name in text.split()]
    for name in pkgutil.resolve_name("unwire.shot:__all__"):
        names.append(f"unwire.shot:{name}")
        if inspect.isclass(value := pkgutil.resolve_name(names[-1])):
            names += [
                f"unwire.shot:{name}.{member}"
                for member in dir(value)
                if not member.startswith("_")
                and (inspect.isroutine(getattr(value, member)) or isinstance(getattr(value, member), property))
            ]
    return names


def describe_name(name):
    """Import `name` and return its parameters, and its fields or keys."""
    value = pkgutil.resolve_name(name)
    description = {"positional": [], "keyword": [], "required": [], "members": []}
    if inspect.isclass(value) or inspect.isroutine(value):
        signature = inspect.signature(value, annotation_format=inspect.Format.STRING)
        for parameter in signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            description["keyword" if parameter.kind == parameter.KEYWORD_ONLY else "positional"].append(parameter.name)
            if parameter.default is parameter.empty:
                description["required"].append(parameter.name)
    if dataclasses.is_dataclass(value):
        description["members"] = [field.name for field in dataclasses.fields(value)]
    else:
        description["members"] = list(value if isinstance(value, dict) else getattr(value, "_fields", ()))
    return description


if __name__ == "__main__":
    print("{\n" + ",\n".join(f' "{name}": {json.dumps(describe_name(name))}' for name in list_names()) + "\n}")
