"""A sparse tumour classifier, saved and then applied to a test set.

The data are the Wisconsin breast cancer measurements of Wolberg, Street and Mangasarian, as
scikit-learn ships them. After this script has written the files, the command does the same:

    crossblock plsda out/classifier/train.csv --target diagnosis --keep 5,5 \
        --distance calibrated --positive malignant --out out/classifier/command
    crossblock predict out/classifier/command/model.npz out/classifier/test.csv --target diagnosis
"""

from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import crossblock as cb

output_directory = Path("out/classifier")
output_directory.mkdir(parents=True, exist_ok=True)

source = load_breast_cancer(as_frame=True)
tumours = source.data.assign(diagnosis=source.target_names[source.target])
tumours = tumours.rename(index="T{}".format).rename_axis("id")
train, unseen = train_test_split(tumours, stratify=tumours["diagnosis"], random_state=0)
train.to_csv(output_directory / "train.csv")
unseen.to_csv(output_directory / "test.csv")

# All tuning uses the training set only. The calibrated rule gives probabilities.
X, y = train.drop(columns="diagnosis"), train["diagnosis"]
model = cb.SparsePLSDA(2, keep=5, distance="calibrated").fit(X, y)
cv = cb.cross_validate(model, X, y)
print(cv, model.selected_, sep="\n\n")
model.save(output_directory / "model.npz")

# Later, or elsewhere. The model selects its columns by name, and ignores the diagnosis.
saved, new = cb.load(output_directory / "model.npz"), cb.read_table(output_directory / "test.csv")
predicted = pd.Series(saved.predict(new), new.index, name="predicted")
print(pd.crosstab(new["diagnosis"], predicted))

probabilities = pd.DataFrame(saved.predict_proba(new), new.index, saved.classes_)
print("The least certain:", probabilities.max(axis=1).nsmallest(3).round(2).to_dict())
