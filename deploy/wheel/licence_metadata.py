"""Usage: licence_metadata.py WHEEL EXPRESSION_FILE. Makes a wheel's metadata name all the licences that it holds.

pyproject.toml has hone's alone, which is true of a build from source.
"""

import email
import email.policy
import sys
from pathlib import Path

from auditwheel.wheeltools import InWheel
from packaging.licenses import canonicalize_license_expression


def main() -> None:
    wheel, expression = (Path(word).resolve() for word in sys.argv[1:])
    with InWheel(wheel, wheel) as folder:
        (path,) = folder.glob("*.dist-info/METADATA")
        policy = email.policy.EmailPolicy(utf8=True, max_line_length=0)
        metadata = email.message_from_bytes(path.read_bytes(), policy=policy)
        metadata.replace_header("License-Expression", canonicalize_license_expression(expression.read_text()))
        del metadata["License-File"]
        licences = path.with_name("licenses")
        for notice in sorted(each for each in licences.rglob("*") if each.is_file()):
            metadata["License-File"] = str(notice.relative_to(licences))
        path.write_bytes(metadata.as_bytes())


if __name__ == "__main__":
    main()
