def optimize() -> None:
    pass
