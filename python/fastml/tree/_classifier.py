"""The classification tree."""

from typing import Any, ClassVar

from sklearn.utils.metadata_routing import UNUSED

from fastml._base import params
from fastml._base.types import Array, Data, RandomState
from fastml._trees import CLASS_CRITERIA, DecisionTree, TreeClassifier


class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    """A classification tree (CART) that considers every threshold of every column it draws.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are both information gain.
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
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the weights of each class's rows. A list has one dict per output.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the second of two classes' probability must not fall as the column rises,
        -1 where it must not rise, and 0 elsewhere.
    categorical_features : array-like of bool, int or str, or "from_dtype", optional
        Columns to split into sets of values, whatever they hold: a mask, positions, names, or
        those of a categorical dtype. A frame's text is split so in any case, and by default its
        categorical dtypes are too. A category not seen in training counts as missing.
    id_threshold : int or None, default=32
        Any other column of more categories than this may hold names or ids. There, a category
        with one row counts as missing, and a split must explain more than chance would.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of those for several outputs
    n_classes_ : int, or one per output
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
    fastml.ensemble.RandomForestClassifier : Averages many trees.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984). "Classification and regression trees".

    Examples
    --------
    A text column is split into sets of categories, with no encoding.

    >>> import pandas as pd
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"sky": ["sun", "rain", "cloud", "snow"]})
    >>> model = DecisionTreeClassifier().fit(X, ["walk", "bus", "walk", "bus"])
    >>> model.get_n_leaves(), model.predict(X).tolist()
    (2, ['walk', 'bus', 'walk', 'bus'])
    """

    _rules: ClassVar[params.Rules] = {
        **DecisionTree._rules,
        "criterion": CLASS_CRITERIA,
        "class_weight": params.CLASS_WEIGHT | params.instance_of(list),
    }
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.id_threshold = id_threshold

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The heaviest class of each row's leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._labels(X)

    def predict_proba(self, X: Data, check_input: bool = True) -> Any:
        """The class shares of each row's leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        check_input : bool, default=True
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
        """
        return self._probabilities(X)
