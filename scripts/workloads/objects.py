"""Ordinary Python work: building, sorting, encoding and searching small objects."""

import json
import re
import sys


def one_round(size: int) -> int:
    orders = [{"id": n, "item": f"item-{n * 31 % 5003}", "price": n % 997 / 10}
              for n in range(size)]
    orders.sort(key=lambda order: str(order["item"]))
    text = json.dumps(orders)
    return len(json.loads(text)) + len(re.findall(r"item-\d*7\b", text))


rounds = int(sys.argv[1]) if sys.argv[1:] else 30
print(sum(one_round(50000) for _ in range(rounds)))
