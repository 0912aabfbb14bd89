"""Draw the images of the manual: ``python examples/gallery.py docs/images``."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import crossblock as cb

OUTPUT_DIRECTORY = Path(sys.argv[1] if len(sys.argv) > 1 else "out/gallery")
TITLE = {"ha": "left", "size": 11, "weight": "bold"}


def create_figure(rows, columns):
    """A figure, and a function that gives its next Axes a title and returns it."""
    figure = Figure((5.4 * columns, 3.9 * rows), layout="constrained")
    parts = iter(np.ravel(figure.subfigures(rows, columns)))

    def add_axes(title):
        part = next(parts)
        part.suptitle(title, x=0.02, **TITLE)
        return part.subplots()

    return figure, add_axes


def save_figure(figure, name, dpi=100):
    """A palette makes the file a third of the size."""
    stream = io.BytesIO()
    figure.savefig(stream, dpi=dpi)
    Image.open(stream).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
        OUTPUT_DIRECTORY / f"{name}.png", optimize=True
    )


def draw_overview():
    """Real data and noise both separate in training; only held-out samples tell them apart."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(60, 2000)), pd.Series(["group A", "group B", "group C"] * 20)
    studies = {"Wines": cb.datasets.load_wine(), "Pure noise": noise}
    figure = Figure((12.9, 6.4), layout="constrained")
    for part, (name, (X, y)) in zip(figure.subfigures(2), studies.items(), strict=True):
        model, y = cb.PLSDA(2), y.rename(None)
        cv, test = cb.cross_validate(model, X, y), cb.permutation_test(model, X, y)
        part.suptitle(name, x=0.005, **TITLE)
        training, held_out, permuted = part.subplots(1, 3, gridspec_kw={"wspace": 0.05})
        cb.plot.scores(model.fit(X, y), training).get_legend().remove()
        cb.plot.held_out_scores(model, cv, held_out)
        cb.plot.permutation(test, permuted)
    save_figure(figure, "overview", 125)


def draw_classification():
    X, y = cb.datasets.load_wine()
    model = cb.PLSDA(2, outlier_limits=True).fit(X, y)
    cv, boot = cb.cross_validate(cb.PLSDA(6), X, y), cb.bootstrap(model, X, y)
    figure, add_axes = create_figure(4, 2)
    cb.plot.error_curve(cv, add_axes("error_curve"), chosen=2)
    cb.plot.confusion(cv, add_axes("confusion"), n_components=2)
    cb.plot.roc(cv, add_axes("roc, with one component"), n_components=1)
    cb.plot.decision_regions(model, add_axes("decision_regions"))
    cb.plot.vip(model, add_axes("vip"), boot=boot)
    cb.plot.heatmap(model, X, add_axes("heatmap"))
    cb.plot.correlation_circle(model, add_axes("correlation_circle"))
    cb.plot.diagnostics(model, add_axes("diagnostics"))
    save_figure(figure, "classification")


def draw_omics():
    """Simulated peak areas and proteins. A severity score drives the first tenth of each."""
    rng, y = np.random.default_rng(0), pd.Series(["control", "case"] * 40, name="group")
    severity = (y == "case").to_numpy() + rng.normal(0, 0.4, 80)

    def simulate_block(prefix, count):
        effects = rng.normal(0, 0.6, count) * (np.arange(count) < count // 10)
        logarithms = 8 + np.outer(severity, effects) + rng.normal(0, 0.5, (80, count))
        return pd.DataFrame(np.exp(logarithms)).add_prefix(prefix)

    peaks, proteins = simulate_block("M", 300), simulate_block("P", 60)
    qc = pd.DataFrame(rng.lognormal(0, 0.1, (6, 300)), columns=peaks.columns) * peaks.mean()
    model = cb.PLSDA(preprocess="pqn,log").fit(peaks, y)
    blocks = {"peaks": np.log(peaks), "proteins": np.log(proteins)}
    multiblock = cb.MultiblockPLSDA(keep=8).fit(blocks, y)
    plsc = cb.PLSC().fit(*blocks.values())
    means = cb.bootstrap_latent_variables(plsc, *blocks.values(), by=y)
    figure, add_axes = create_figure(2, 2)
    cb.plot.pca(model, peaks, add_axes("pca"), qc=qc)
    cb.plot.volcano(cb.permutation_test(model, peaks, y), add_axes("volcano"), top=4)
    cb.plot.block_correlations(multiblock, blocks, ax=add_axes("block_correlations"))
    cb.plot.scores(plsc, add_axes("scores of PLSC, with group means"), means=means)
    save_figure(figure, "omics")


def draw_spectra():
    """Simulated mixtures of three compounds, each with two peaks."""
    rng, nm = np.random.default_rng(0), np.arange(900, 1700, 4)
    centres = np.array([[1050, 1400], [1120, 1600], [1250, 1440]])
    pure = np.exp(-(((nm - centres[..., None]) / 45) ** 2)).sum(axis=1)
    amounts = rng.uniform(1, 3, (60, 3))
    X = pd.DataFrame(amounts @ pure + rng.normal(0, 0.08, (60, len(nm))), columns=nm)
    X, y = X.add_suffix(" nm"), pd.Series(amounts[:, 0] + rng.normal(0, 0.1, 60), name="protein")
    model, orthogonal = cb.PLSRegression(3, scale="none"), cb.OPLSRegression(2, scale="none")
    sparse = cb.SparsePLSRegression(2, keep=10, scale="none")
    figure, add_axes = create_figure(2, 2)
    cb.plot.predicted(cb.cross_validate(model, X, y), add_axes("predicted"))
    cb.plot.coefficients(model.fit(X, y), add_axes("coefficients"), boot=cb.bootstrap(model, X, y))
    cb.plot.s_plot(orthogonal.fit(X, y), add_axes("s_plot"), top=4)
    cb.plot.selection_frequency(cb.cross_validate(sparse, X, y), add_axes("selection_frequency"))
    save_figure(figure, "spectra")


def draw_survey():
    table = cb.datasets.load_election()
    X, Y = table[["education", "party"]], table[["self_placement", "clinton_placement"]]
    model = cb.PLSCA(4).fit(X, Y)
    extra = model.supplementary_variables(table["vote"])
    figure, add_axes = create_figure(3, 2)
    cb.plot.scree(model, add_axes("scree"), test=cb.permutation_test(model, X, Y))
    cb.plot.latent_variables(model, add_axes("latent_variables"), color_by=table["vote"])
    cb.plot.factor_map(model, add_axes("factor_map of X"), table="x", supplementary=extra)
    cb.plot.factor_map(model, add_axes("factor_map of Y"), table="y", supplementary=extra)
    cb.plot.contributions(model, add_axes("contributions"))
    cb.plot.bootstrap_ratios(cb.bootstrap(model, X, Y), add_axes("bootstrap_ratios"))
    save_figure(figure, "survey")


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for draw in (draw_overview, draw_classification, draw_omics, draw_spectra, draw_survey):
        draw()
