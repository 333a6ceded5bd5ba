"""What scikit-learn's extra-trees are converted to, so that an audit refits the same learner."""

from fastml.ensemble._forest_classifier import RandomForestClassifier
from fastml.ensemble._forest_regressor import RandomForestRegressor


class ExtraTreesClassifier(RandomForestClassifier):
    """A forest in which each column offers one random threshold (Geurts et al. 2006)."""

    _splitter = "random"


class ExtraTreesRegressor(RandomForestRegressor):
    """A forest in which each column offers one random threshold (Geurts et al. 2006)."""

    _splitter = "random"
