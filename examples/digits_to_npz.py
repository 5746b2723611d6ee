"""Write the 8 by 8 handwritten digits that scikit-learn ships as digits.npz.

The data is by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import numpy as np
from sklearn.datasets import load_digits

digits = load_digits()
np.savez("digits.npz", pixels=(digits.data / 16).astype(np.float32), label=digits.target)
