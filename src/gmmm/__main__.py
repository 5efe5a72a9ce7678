from gmmm.cli import run_process

run_process()
