"""Each class against a control: effect sizes, permutation tests, and findings in physical terms."""
