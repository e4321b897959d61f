"""Chromium and a sample dataset for the browser tests."""

import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


def make_churn_dataset(row_count):
    """Return synthetic subscribers. Short tenure, a monthly contract and support calls increase churn."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "months": rng.integers(1, 73, row_count),
            "contract": rng.choice(["monthly", "one year", "two years"], row_count, p=[0.5, 0.3, 0.2]),
            "monthly_fee": rng.gamma(9, 7, row_count).round(2),
            "support_calls": rng.poisson(1.4, row_count),
            "payment": rng.choice(["card", "invoice", "transfer"], row_count),
            "age": rng.integers(18, 85, row_count),
            "region": rng.integers(1, 6, row_count),
        }
    )
    risk = (
        3 * np.exp(-table.months / 15)
        + 2.2 * (table.contract == "monthly")
        + 0.035 * table.monthly_fee
        + 2 * (table.support_calls > 2)
        + 0.9 * (table.payment == "invoice")
        + 0.8 * (table.age < 30)
    )
    return table.assign(churned=np.where(risk + 0.6 * rng.logistic(size=row_count) > 5.4, "yes", "no"))
