"""Cross-validation, search and ablation. Test rows inform none of their choices."""
