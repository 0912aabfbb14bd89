from types import SimpleNamespace

import pytest

import crossblock as cb

SCRIPT = "<script>window.broken = true</script>"
IMAGE = '\'"><img src=x onerror="window.broken = true">'


@pytest.fixture(scope="session")
def markup_report(tmp_path_factory):
    """A whole report, with markup wherever a user can put text."""
    X, y = cb.datasets.load_wine()
    X = X.rename(index={"wine 122": SCRIPT}, columns={"proline": IMAGE})
    y = y.set_axis(X.index).replace("cultivar 3", "</svg>$3$")
    model, directory = cb.PLSDA(outlier_limits=True).fit(X, y), tmp_path_factory.mktemp("report")
    test = cb.permutation_test(model, X, y, n_resamples=39)
    path = cb.report(
        model,
        directory / "report.html",
        X=X,
        cv=cb.cross_validate(model, X, y, repeats=2),
        test=test,
        boot=cb.bootstrap(model, X, y, n_resamples=20),
        annotations=X.min().to_frame("m/z").assign(note=SCRIPT)[:-2].assign(**{"m/z": 180.06339}),
        covariates=cb.covariate_table(X[[IMAGE]], model.x_scores_, y),
        read=[SCRIPT],
        notes=[IMAGE],
        command=f"crossblock plsda {SCRIPT} --out a",
        title=f"</title>{SCRIPT}",
        figures=directory / "figures",
    )
    return SimpleNamespace(path=path, model=model, test=test, sample=SCRIPT, variable=IMAGE)
