"""The one way through: check, decide, commit, then act. It knows no feature and no adapter."""
