"""The rules of docs/internals/architecture.md that can be read off the source."""

import ast
import collections
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "fastml"
LAYERS = [
    ["_core"],
    ["_base"],
    ["_solvers", "_trees", "_pairwise", "_kmeans"],
    ["_linear", "_boosting", "_trim", "_neighbors"],
    [
        *("cluster", "decomposition", "discriminant_analysis", "ensemble", "feature_selection"),
        *("linear_model", "metrics", "model_selection", "naive_bayes", "neighbors"),
        *("neural_network", "svm", "tree"),
    ],
    ["_convert"],
    ["_threat"],
    ["evasion", "poisoning", "privacy"],
    ["_patch", "audit", "distributed", "persistence", "plot"],
    ["__init__.py"],
    ["_cli"],
    ["__main__.py"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
# Public in spite of its name: it is in scikit-learn's API reference.
DOCUMENTED = {"sklearn.utils._safe_indexing"}


def imports():
    """Each source file, and the dotted names that it imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(PACKAGE), prefix + a.name) for a in node.names)


def test_imports_point_down():
    upward = [
        f"{path} imports {name}"
        for path, name in imports()
        if name.startswith("fastml.")
        and name != "fastml.__version__"
        and HEIGHT.get(name.split(".")[1], HEIGHT["__init__.py"]) > HEIGHT[path.parts[0]]
    ]
    assert upward == []


def test_only_public_names_of_scikit_learn():
    names = {name for _, name in imports() if name.startswith("sklearn.")} - DOCUMENTED
    assert [name for name in names if re.search(r"\._[^_]", name)] == []


def test_only_bindings_know_python_and_only_the_runtime_knows_openmp():
    def files_with(pattern):
        sources = (ROOT / "cpp").rglob("*.[ch]pp")
        return {p.relative_to(ROOT) for p in sources if re.search(pattern, p.read_text())}

    assert {path.parts[1] for path in files_with("#include <pybind11")} == {"bindings"}
    assert files_with("<omp.h>|#pragma omp (?!simd)") == {Path("cpp/base/parallel.cpp")}


def sources():
    """Each source file of a package, the package, and every node of the file."""
    for path in PACKAGE.glob("*/**/*.py"):
        name = path.relative_to(PACKAGE)
        yield name, name.parts[0], list(ast.walk(ast.parse(path.read_text())))


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_packages_import_each_other_only_at_the_top():
    inside = [
        f"{path} imports {name}"
        for path, name in imports()
        if (parts := name.split("."))[0] == "fastml"
        and parts[1] not in ("_base", "_core", path.parts[0])
        and any(map(is_private, parts[2:]))
    ]
    assert not inside, "\n".join(map(str, inside))


def written_fields(nodes):
    """The private attributes that are assigned or deleted, and the name of the object, if any."""
    for node in nodes:
        field, owner = "", None
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            field, owner = node.attr, getattr(node.value, "id", None)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "setattr":
            field = str(getattr(node.args[1], "value", ""))
        if is_private(field):
            yield field, owner


def test_a_private_field_is_written_only_by_the_package_that_defines_it():
    defined, written = set(), set()
    for path, package, nodes in sources():
        declared = [node.target for node in nodes if isinstance(node, ast.AnnAssign)]
        defined |= {(package, target.id) for target in declared if isinstance(target, ast.Name)}
        for field, owner in written_fields(nodes):
            if owner == "self":
                defined.add((package, field))
            else:
                written.add((package, field, str(path)))
    # `_base` is where every estimator's shared fields come from.
    foreign = [w[1:] for w in written if w[0] != "_base" and w[:2] not in defined]
    assert not foreign, "\n".join(map(str, foreign))


def test_nothing_dispatches_on_the_name_of_a_class_or_a_parameter():
    """Protocols say what a learner can do. Stored models alone know classes by name."""
    by_name = [
        f"{path}: {text}"
        for path, package, nodes in sources()
        if package != "persistence" and path.stem not in ("migrations", "stored_state")
        for node in nodes
        if isinstance(node, ast.Compare)
        and re.search(r"\.__(qual)?name__|^'\w+' (not )?in .*get_params", text := ast.unparse(node))
    ]
    assert not by_name, "\n".join(map(str, by_name))


def test_no_call_takes_a_bare_boolean():
    """``fit(X, True)`` says nothing to a reader. A keyword does."""
    # These take the boolean as a value.
    of_values = "append|array|full|full_like|get|getattr|pop|setattr|setdefault|where|fromkeys|next"
    bare = [
        f"{path}:{node.lineno}"
        for path, _, nodes in sources()
        for node in nodes
        if isinstance(node, ast.Call)
        and any(isinstance(getattr(argument, "value", None), bool) for argument in node.args)
        and not re.search(rf"\b({of_values})$", ast.unparse(node.func))
    ]
    assert not bare, "\n".join(map(str, bare))


def test_no_folder_has_more_than_25_source_files():
    files = [*PACKAGE.rglob("*.py"), *(ROOT / "cpp").rglob("*.[ch]pp")]
    counts = collections.Counter(str(path.parent.relative_to(ROOT)) for path in files)
    assert {folder: count for folder, count in counts.items() if count > 25} == {}
