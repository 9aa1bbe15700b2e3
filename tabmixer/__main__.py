import sys

from tabmixer.children import leave_working_folder

leave_working_folder()

from tabmixer.cli.main import main  # noqa: E402

sys.exit(main())
