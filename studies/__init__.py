"""What trains many networks and summarises them: `compare`, `sweep` and `reproduce`.

Start with `study.py`. Each of the papers' studies is a module with a function `run(study)`. It
describes its runs as jobs, has `runner.py` run them, and puts their results in a `Report`.
"""
