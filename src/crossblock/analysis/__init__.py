"""The whole analysis around a model: input checks, fit, validation, verdict and result files.

`runner.run_analysis` passes one `AnalysisResult` through a list of steps for the model's task. A
step is a function that adds its tables, summary entries and sections to the result.

=================================  ===============================================================
`inputs`                           any input to a `Dataset`; `preparation` screens and groups it
`defaults`                         resample counts and model parameters that depend on the size
`steps`                            the steps for every model: validation, verdict, `confounding`
`predictive`, `descriptive`        the steps of each model family
`result`                           `AnalysisResult` and its files
`prediction`, `projection`         new samples on a fitted model; `scoring` scores predictions
=================================  ===============================================================
"""
