# The configuration of lit. `run`, beside this file, starts it.

import os
import site

config.name = "openmp"
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(lit_config.params["build"], "openmp-tests")
config.excludes = ["runner", "support"]

site.addsitedir(os.path.join(config.test_source_root, "runner"))
from cases import Cases

config.test_format = Cases()
