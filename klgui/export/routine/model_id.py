"""The identity of a saved model. Start-up imports this module."""

_DIGIT_COUNT = 16


def format_model_id(digest: bytes, task: str = "") -> str:
    """Return "sha256:" and the leading digits of `digest`, the SHA-256 of the model's file, then any `task`."""
    return f"sha256:{digest.hex()[:_DIGIT_COUNT]}" + (task and f"/{task}")


def get_file_model_id(model_id: str) -> str:
    """Return `model_id` without its task, which all the models of one file share."""
    return model_id.partition("/")[0]
