import sys
from runpy import run_module

sys.argv.insert(1, "search")
run_module("tabmixer", run_name="__main__")
