"""MkDocs hooks that give the site the repository's own layout.

MkDocs normally sees only `docs/`. With the repository's root as its root, a relative link works both on the site and in
a Git browser, and `mkdocs build --strict` also checks the README and the links to manifests and source files.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_LINK_TARGET = re.compile(r"\]\(([^)#\s]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replaces the files of `docs/` with every page of the repository and the files that those pages link to."""
    docs = Path(config.docs_dir)
    root = docs.parent
    pages = {*root.glob("*.md"), *docs.rglob("*.md")}
    targets = {(page.parent / link).resolve() for page in pages for link in _LINK_TARGET.findall(page.read_text())}
    sources = pages | {target for target in targets if target.is_relative_to(root) and target.is_file()}
    theme_files = [file for file in files if file.src_dir != config.docs_dir]
    own_files = [
        File(source.relative_to(root).as_posix(), str(root), config.site_dir, config.use_directory_urls)
        for source in sorted(sources)
    ]
    return Files([*theme_files, *own_files])
