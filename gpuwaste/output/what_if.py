"""A described queue's figures. Its JSON fields and CSV columns are public, and are only ever added to."""

import csv
import json
import sys

from core.waits.what_if import WhatIf


def print_what_if(answer: WhatIf, format_: str) -> None:
    fields = answer.model_dump()
    if format_ == "json":
        print(json.dumps(fields, indent=2))
    elif format_ == "csv":
        csv.writer(sys.stdout).writerows([fields, fields.values()])
    else:
        print("\n".join(f"- {name}: {value}" for name, value in fields.items()))
