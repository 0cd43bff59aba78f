"""An allocation-heavy script: builds, serializes and parses documents of many sizes."""

import json
import re
import zlib

for size in range(60):
    document = [{"id": n, "text": f"word{n} " * (n % 200), "tags": list(range(n % 90))}
                for n in range(300 + size)]
    text = json.dumps(document)
    assert json.loads(text) == document
    assert re.findall(r"word\d+", text) and zlib.compress(text.encode(), 1)
