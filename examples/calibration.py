"""A near-infrared calibration that flags a contaminated sample. The spectra are simulated.

After this script has written the files, the command does the same:

    crossblock regress out/calibration/train.csv --target protein --exclude 1400:1450 \
        --scale none --preprocess snv,savgol:11:2:1 --out out/calibration/command
    crossblock predict out/calibration/command/model.npz out/calibration/new.csv --target protein
"""

from pathlib import Path

import numpy as np
import pandas as pd

import crossblock as cb

output_directory = Path("out/calibration")
output_directory.mkdir(parents=True, exist_ok=True)

# Mixtures of three compounds, with scatter, a noisy water band, and a fourth compound in S80.
rng, nm = np.random.default_rng(0), np.arange(900, 1700, 4)
pure = np.exp(-(((nm - np.array([[1050], [1180], [1560], [1300]])) / 60) ** 2))
shares = rng.dirichlet([20, 40, 40], 80)
spectra = shares @ pure[:3] * rng.uniform(0.7, 1.3, (80, 1)) + rng.normal(0, 0.1, (80, 1))
spectra[-1] += 0.05 * pure[3]
water = (nm >= 1400) & (nm <= 1450)
spectra += rng.normal(0, np.where(water, 0.1, 0.002), spectra.shape)
ids = pd.Index([f"S{i + 1}" for i in range(80)], name="id")
table = pd.DataFrame(spectra, ids, nm).add_suffix(" nm")
table["protein"] = 100 * shares[:, 0] + rng.normal(0, 0.3, 80)
train, new = table[:70], table[70:]
train.to_csv(output_directory / "train.csv")
new.to_csv(output_directory / "new.csv")

# Cut out the water band, and say where the spectrum resumes so that smoothing stops there.
X, y = train.drop(columns="protein").loc[:, ~water], train["protein"]
model = cb.PLSRegression(
    "auto",
    scale="none",
    preprocess="snv,savgol:11:2:1",
    band_starts=["1452 nm"],
    outlier_limits=True,
).fit(X, y)
cv = cb.cross_validate(model, X, y)
print(cv)
cb.plot.predicted(cv).figure.savefig(output_directory / "predicted.svg")

# New spectra go in raw. S80 is far beyond the limit of Q, so its prediction is not to be trusted.
results = model.diagnostics(new).assign(predicted=model.predict(new), measured=new["protein"])
print(results.round(4).to_string())
