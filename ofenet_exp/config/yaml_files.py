"""Hydra's reading of a folder of YAML files, but for the header."""

import re
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult

SCHEME = "yaml"
_HEADER = re.compile(r"(?:[ \t]*(?:(?:#|---).*)?\n)*?[ \t]*#[ \t]*@package +(\S+)")


class YamlFiles(FileConfigSource):
    """Hydra misses `# @package` below a BOM, a comment or `---`. An experiment is global without it too."""

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        text = Path(self.path, self._normalize_file_name(config_path)).read_text("utf-8-sig")
        if header := _HEADER.match(text):
            result.header["package"] = header[1]
        elif config_path.startswith("experiment/"):
            result.header["package"] = "_global_"
        return result


SourcesRegistry.instance().register(YamlFiles)
