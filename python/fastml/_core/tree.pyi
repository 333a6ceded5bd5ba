from fastml._base.sparse import Csr
from fastml._base.types import Array, BoolArray, FloatArray, IntArray

class Bootstrap:
    def __init__(self, rows: int, draws: int, weights: FloatArray | None, /) -> None: ...
    @property
    def draws(self) -> int: ...
    def among_drawn(self, seeds: IntArray, /) -> tuple[Bootstrap, IntArray]: ...
    def draw(self, seed: int, /) -> IntArray: ...

class CodedColumns:
    def __init__(
        self,
        X: FloatArray | Csr,
        cardinalities: IntArray | None,
        is_id: BoolArray | None,
        *,
        numbers_too: bool,
    ) -> None: ...
    def grow(
        self,
        y: Array,
        width: int,
        rules: object,
        seeds: IntArray,
        weights: FloatArray | None,
        columns: IntArray | None,
        bootstrap: Bootstrap | None,
        balance_classes: bool,
        /,
    ) -> list[dict[str, Array]]: ...
    def grow_each(
        self,
        values: FloatArray,
        rules: object,
        seeds: IntArray,
        weights: FloatArray,
        leaves: IntArray,
        /,
    ) -> list[dict[str, Array]]: ...

class Predictor:
    def __init__(
        self,
        trees: tuple[object, ...],
        features: int,
        outputs: IntArray | None,
        base_score: FloatArray | None,
        sum_dtype: str,
        /,
    ) -> None: ...
    @property
    def n_scores(self) -> int: ...
    def leaves(self, X: FloatArray | Csr, /) -> IntArray: ...
    def sums(
        self, X: FloatArray | Csr, skipped: IntArray | None, *, until_decided: bool
    ) -> FloatArray: ...
    def quantiles(self, X: FloatArray | Csr, levels: FloatArray, /) -> FloatArray: ...
    def permutation_importances(
        self, X: FloatArray | Csr, y: Array, class_starts: IntArray, in_bag: IntArray, seed: int, /
    ) -> FloatArray: ...

def select_rows(uniforms: FloatArray, draws: int, /) -> BoolArray: ...
def numbering(tree: object, /) -> tuple[IntArray, IntArray, IntArray]: ...
def split_statistics(
    tree: object, leaf_impurities: FloatArray, outputs: int, /
) -> tuple[FloatArray, FloatArray, IntArray, FloatArray]: ...
