def pytest_addoption(parser):
    parser.addoption("--public-reference", help="directory of R's results on public data sets")
