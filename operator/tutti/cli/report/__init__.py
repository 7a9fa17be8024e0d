"""The forms of `tutti report`: tables, CSV, data, and one HTML page. The sums are made by the policy."""
