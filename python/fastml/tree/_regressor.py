"""The regression tree."""

from typing import ClassVar

from fastml._base import params
from fastml._base.types import Data, FloatArray, RandomState
from fastml._trees import VALUE_CRITERIA, DecisionTree, TreeRegressor


class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    """A regression tree (CART) that considers every threshold of every column it draws.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The error that splits reduce. Under absolute error a leaf predicts its median.
    splitter : {"best", "random"}, default="best"
        Whether a column offers its best split or one drawn at random.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many columns each node draws. More are drawn while all are constant in the node.
    random_state : int, RandomState or Generator, optional
        Seeds those draws, and the order that settles ties between columns.
    max_leaf_nodes : int, optional
        If set, the best splits are made first until there are this many leaves.
    min_impurity_decrease : float, default=0.0
        The least that a split must take off the whole tree's weighted impurity.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the prediction must not fall as the column rises, -1 where it
        must not rise, and 0 elsewhere.
    categorical_features : array-like of bool, int or str, or "from_dtype", optional
        Columns to split into sets of values, whatever they hold: a mask, positions, names, or
        those of a categorical dtype. A frame's text is split so in any case, and by default its
        categorical dtypes are too. A category not seen in training counts as missing.
    id_threshold : int or None, default=32
        Any other column of more categories than this may hold names or ids. There, a category
        with one row counts as missing, and a split must explain more than chance would.

    Attributes
    ----------
    n_features_in_, n_outputs_, max_features_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    feature_importances_ : ndarray of shape (n_features,)
    is_categorical_ : ndarray of bool of shape (n_features,), or None
        The columns that ``categorical_features`` chose.
    tree_ : object
        Read-only arrays over the nodes, with scikit-learn's names.

    See Also
    --------
    export_text, fastml.plot.tree : Show the fitted tree.
    fastml.ensemble.RandomForestRegressor : Averages many trees.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984). "Classification and regression trees".

    Examples
    --------
    Each of the two leaves predicts the mean of its rows.

    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 80])
    >>> model.predict([[0], [7]]).tolist()
    [15.0, 75.0]
    """

    _rules: ClassVar[params.Rules] = {**DecisionTree._rules, "criterion": VALUE_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        id_threshold: int | None = 32,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.id_threshold = id_threshold

    def predict(self, X: Data, check_input: bool = True) -> FloatArray:
        """The value of each row's leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predictions_of(self._mean_values(X))
