"""Small neural networks: feed-forward, convolutional, recurrent, and autoencoders."""

from fastml.neural_network._autoencoder import Autoencoder
from fastml.neural_network._cnn import CNNClassifier
from fastml.neural_network._image_layers import AvgPool2D, Conv2D, MaxPool2D
from fastml.neural_network._layers import BatchNorm, Dense, Dropout, Flatten, ReLU, Sigmoid, Tanh
from fastml.neural_network._mlp import MLPClassifier, MLPRegressor
from fastml.neural_network._network import NetworkClassifier, NetworkRegressor
from fastml.neural_network._rnn import RNNClassifier, RNNRegressor
from fastml.neural_network._sequence_layers import LSTM, Recurrent, Repeat

__all__ = [
    "LSTM",
    "Autoencoder",
    "AvgPool2D",
    "BatchNorm",
    "CNNClassifier",
    "Conv2D",
    "Dense",
    "Dropout",
    "Flatten",
    "MLPClassifier",
    "MLPRegressor",
    "MaxPool2D",
    "NetworkClassifier",
    "NetworkRegressor",
    "RNNClassifier",
    "RNNRegressor",
    "ReLU",
    "Recurrent",
    "Repeat",
    "Sigmoid",
    "Tanh",
]
