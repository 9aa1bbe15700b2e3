#!/usr/bin/env bash
# Runs on every node of `ray up`: installs the uploaded tabmixer, at the pinned versions, and puts it on PATH.
set -euo pipefail
cd ~/.tabmixer
python3 -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tabmixer needs python3 to be 3.11 or newer")'

# Nodes that share a home folder take turns.
exec 9>install.lock
flock 9
[ -x venv/bin/pip ] || python3 -m venv venv
venv/bin/pip install --quiet --constraint source/constraints.txt './source[cluster]'
rm -rf source/build
# Compiles the CPU kernels outside any search's time budget. Numba caches them for each source path, and -I keeps
# the working directory and PYTHONPATH off sys.path, so the installed package is the one compiled.
venv/bin/python -I -c 'from tabmixer.model.cpu.network import load_kernels; load_kernels()'

# `ray exec`, `ray attach` and `ray down` find their programs through ~/.bashrc.
line='export PATH="$HOME/.tabmixer/venv/bin:$PATH"'
grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >>~/.bashrc
