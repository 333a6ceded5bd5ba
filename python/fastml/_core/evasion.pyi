from fastml._base.types import FloatArray, IntArray
from fastml._core.tree import Predictor
from fastml._threat import Region
from fastml.evasion._searches._cuts import Cuts

def search_trees(
    trees: Predictor,
    cuts: Cuts,
    threat: Region,
    features: FloatArray,
    scores: FloatArray,
    slack: FloatArray,
    labels: IntArray,
    /,
    *,
    targeted: bool,
    budget: float | None,
    radii: FloatArray | None,
    wants_proof: bool,
    effort: float,
    seed: int,
) -> tuple[FloatArray, FloatArray]: ...
