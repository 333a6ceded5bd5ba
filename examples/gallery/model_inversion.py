"""What each digit looks like, read from the model alone."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from fastml.linear_model import LogisticRegression
from fastml.privacy import model_inversion

X, y = load_digits(return_X_y=True)
model = LogisticRegression(C=0.01).fit(X / 16, y)
means = [X[y == digit].mean(axis=0) for digit in range(10)]
recovered = [
    model_inversion(model, digit, bounds=(0, 1), alpha=1, n_starts=1, random_state=0)
    for digit in range(10)
]

_, axes = plt.subplots(2, figsize=(7, 2.2), layout="constrained")
titles = "The mean training image", "Recovered from the model"
for ax, images, title in zip(axes, (means, recovered), titles, strict=True):
    for digit, image in enumerate(images):
        ax.imshow(image.reshape(8, 8), cmap="gray_r", extent=(digit, digit + 0.9, 0, 0.9))
    ax.set(title=title, xlim=(0, 10))
    ax.set_axis_off()
plt.show()
