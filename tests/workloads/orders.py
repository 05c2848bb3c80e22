"""Build, join and summarise a table of orders with numpy and pandas, partly on another thread."""

import threading

import numpy as np
import pandas as pd

ROWS = 500_000


def load(random: np.random.Generator) -> pd.DataFrame:
    customers = random.integers(0, 1000, ROWS)
    prices = random.random(ROWS)
    counts = np.ones(ROWS, dtype=np.int32)
    return pd.DataFrame({"customer": customers, "price": prices, "count": counts})


def summarise(orders: pd.DataFrame, results: list[pd.DataFrame]) -> None:
    regions = pd.DataFrame({"customer": np.arange(1000), "region": np.arange(1000) % 7})
    joined = orders.merge(regions, on="customer")
    joined["total"] = joined["price"] * joined["count"]
    results.append(joined.sort_values("total").groupby("region").sum())


results: list[pd.DataFrame] = []
worker = threading.Thread(target=summarise, args=(load(np.random.default_rng(1)), results))
worker.start()
worker.join()
print(results[0].shape)
