"""Makes `pip install` compile the kernels. If that fails, specdec is installed without them."""

import runpy
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import mac_platforms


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
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag()}")


def platform_tag() -> str:
    """The platform that the library was compiled for, as a wheel names it."""
    # Python's own can say universal2 and an old macOS, but the library is for this Mac's kind.
    if sys.platform == "darwin":
        return next(mac_platforms())
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
