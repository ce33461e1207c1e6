"""Statistical checks that compare a repair with the unmodified pixels beside it. See docs/qc.md."""
