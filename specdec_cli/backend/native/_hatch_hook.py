"""Makes `pip install` compile the kernels. If that fails, specdec is installed without them."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The package cannot be imported while it is being built.
        script = runpy.run_path(str(Path(__file__).with_name("_build.py")))
        library, failure = script["LIBRARY"], script["FAILURE"]
        failure.unlink(missing_ok=True)
        try:
            script["build"](library)
        except script["BuildFailed"] as error:
            library.unlink(missing_ok=True)
            failure.write_text(f"{error}\n", encoding="utf-8")
            self.app.display_warning(f"specdec's native kernels were not compiled: {error}")
            return
        machine = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{machine}")
