"""Build the API reference from the docstrings: ``python docs/build_reference.py FOLDER``."""

import inspect
import pkgutil
import sys
from pathlib import Path

import pdoc
from pdoc.doc import Class, Doc, Function, Module

import fastml

FOOTER = "Estimators also inherit score, get_params, set_params and the like from scikit-learn."


def public_modules() -> list[str]:
    """The names of all public modules; pdoc finds only those that an ``__all__`` lists."""
    found = pkgutil.walk_packages(fastml.__path__, "fastml.")
    return ["fastml", *(module.name for module in found if "._" not in module.name)]


def is_ours(member: Doc) -> bool:
    """Whether fastml defines it, and not scikit-learn or Python."""
    return member.taken_from[0].startswith("fastml")


def is_listed(member: Doc) -> bool:
    """Attributes are in the class's docstring, and scikit-learn adds the ``set_*_request``."""
    is_described = member.name == "__init__" or bool(member.docstring)
    return is_ours(member) and is_described and not member.name.endswith("_request")


def simplify(member: Doc) -> None:
    """Leave what a user needs: the docstrings give types better than our private aliases do."""
    member.decorators = []
    if isinstance(member, Function):
        plain = [
            parameter.replace(annotation=inspect.Parameter.empty)
            for parameter in member.signature.parameters.values()
        ]
        member.signature = member.signature.replace(
            parameters=plain, return_annotation=inspect.Signature.empty
        )
    elif isinstance(member, Class):
        # pdoc would hide what comes from a private base class, which is often `fit`.
        member.bases, member.inherited_members = [], {}
        member.members = {name: own for name, own in member.members.items() if is_listed(own)}
        member.own_members = list(member.members.values())
        for own in member.own_members:
            simplify(own)
    else:
        member.annotation_str = member.default_value_str = ""


def main(folder: Path) -> None:
    """Write a page for each public module."""
    names = public_modules()
    for name in names:
        # pdoc caches these objects, and renders them as they are left here.
        module = Module.from_name(name)
        children = (child for child in names if child.rpartition(".")[0] == name)
        module.submodules = [Module.from_name(child) for child in children]
        for member in module.own_members:
            simplify(member)
            if not is_ours(member):
                original = name.replace("fastml", "sklearn")
                member.docstring = f"scikit-learn's own `{original}.{member.name}`."
    pdoc.render.configure(docformat="numpy", show_source=False, footer_text=FOOTER)
    pdoc.pdoc(*names, output_directory=folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
