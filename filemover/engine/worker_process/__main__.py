from filemover.system.tuning import starting

with starting():
    from filemover.engine.worker_process.child import work

work()
