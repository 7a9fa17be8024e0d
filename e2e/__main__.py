"""Uses kind where it and Docker are installed, and otherwise starts a node of its own."""

import asyncio
import shutil
import sys

from e2e import kind, node
from tutti.sandbox.errors import SandboxError

try:
    asyncio.run(kind.main() if shutil.which("kind") and shutil.which("docker") else node.main())
except SandboxError as error:
    sys.exit(f"error: {error}")
