from filemover.tuning import starting

with starting():
    from filemover.engine.relief.worker import work

work()
